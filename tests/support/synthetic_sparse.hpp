#pragma once

#include <string>

#include "support/synthetic_families.hpp"
#include "support/synthetic_hybrid.hpp"

// The families with hyper-connections and sparse attention. An indexer lists so many blocks.
namespace tgraph::testing::families {

inline constexpr int streams = 4;

inline void add_connection(maker& made, const std::string& name, int gates) {
  made.matrix(name + "_fn", streams * width, gates);
  made.add_random(made.block + name + "_base.weight", gates, 1);
  made.add_gain(made.block + name + "_scale.weight", gates == streams ? 1 : 3);
}

inline void add_compressor(maker& made, const std::string& name, int size, int ratio, bool overlaps) {
  const int length = overlaps ? 2 * size : size;
  for (const char* part : {"_kv", "_gate"}) made.matrix(name + part, width, length);
  made.add_random(made.block + name + "_ape.weight", length, ratio);
  made.add_gain(made.block + name + "_norm.weight", size);
}

/// A layer for each ratio. Those of 4 have an indexer.
inline maker deepseek4_layers(const char* architecture, int size, int listed, const std::vector<double>& ratios) {
  constexpr int heads = 12;
  constexpr int groups = 3;
  maker made(architecture, {{"block_count", static_cast<double>(ratios.size())},
                            {"attention.head_count", heads},
                            {"attention.head_count_kv", 1},
                            {"attention.key_length", size},
                            {"attention.sliding_window", 40},
                            {"attention.output_group_count", groups},
                            {"attention.indexer.key_length", 64},
                            {"attention.indexer.top_k", listed},
                            {"attention.compress_rope_freq_base", 40'000},
                            {"rope.dimension_count", 32},
                            {"hyper_connection.count", streams},
                            {"hyper_connection.epsilon", 1e-6},
                            {"hyper_connection.sinkhorn_iterations", 20},
                            {"swiglu_clamp_exp", 1.5}});
  made.set_for_each_layer("attention.compress_ratios", ratios);
  add_connection(made, "output_hc", streams);
  for (int layer = 0; layer < std::ssize(ratios); ++layer) {
    const int ratio = static_cast<int>(ratios[layer]);
    made.start_layer(layer);
    for (const char* name : {"hc_attn", "hc_ffn"}) add_connection(made, name, (2 + streams) * streams);
    made.gains({"attn_norm", "ffn_norm", "attn_q_a_norm"});
    made.gains({"attn_kv_a_norm"}, size);
    made.gains({"attn_sinks"}, heads);
    made.matrix("attn_q_a", width, width);
    made.matrix("attn_q_b", width, heads * size);
    made.matrix("attn_kv", width, size);
    made.matrix("attn_output_a", heads * size / groups, 32 * groups);
    made.matrix("attn_output_b", 32 * groups, width);
    made.feed_forward("_shexp");
    made.mixture();
    made.add_gain(made.block + "exp_probs_b.bias", experts);
    if (ratio > 0) add_compressor(made, "attn_compressor", size, ratio, ratio == 4);
    if (ratio != 4) continue;
    add_compressor(made, "indexer_compressor", 64, ratio, true);
    made.matrix("indexer.attn_q_b", width, 64 * 8);
    made.matrix("indexer.proj", width, 8);
  }
  return made;
}

inline checkpoint deepseek4(int size, int listed) {
  return deepseek4_layers("deepseek4", size, listed, {0, 4, 128}).as_decoder();
}

inline checkpoint qwen4exp(int head_size, int listed) {
  maker made("qwen4exp", {{"hyper_connection.count", streams},
                          {"attention.compress_ratios", 4},
                          {"attention.indexer.key_length", 64},
                          {"attention.indexer.head_count", 4},
                          {"attention.indexer.top_k", 4 * listed},
                          {"ple.ngram_size", 3},
                          {"ple.heads_per_ngram", 1},
                          {"ple.eos_token_id", 7}});
  const checkpoint hybrid = synthetic_hybrid({.state_size = 32, .head_size = head_size, .experts = experts}).file;
  made.file.tensors = hybrid.tensors;
  made.file.storage = hybrid.storage;
  for (const auto& [key, value] : hybrid.metadata)
    if (key.starts_with("qwen35moe.")) made.file.metadata["qwen4exp" + key.substr(key.find('.'))] = value;
  std::erase_if(made.file.tensors, [](const auto& entry) {
    return entry.first.ends_with("attn_norm.weight") || entry.first.ends_with("attention_norm.weight") ||
           entry.first == "output_norm.weight";
  });

  const auto connect = [&](const std::string& name) {
    made.add_gain(made.block + name + "_norm.weight", streams * width);
    made.matrix(name + "_down", streams * width, 32);
    made.matrix(name + "_up", 32, streams * width);
    if (!made.block.empty()) made.matrix(name + "_inject", streams * width, streams);
  };
  connect("output_hc");
  for (const int layer : {2, 0, 1}) {
    made.start_layer(layer);
    connect("hc_attn");
    connect("hc_ffn");
  }
  made.matrix("indexer.q_proj", width, 4 * 64);
  made.matrix("indexer.k_proj", width, 64);
  made.gains({"indexer.q_norm", "indexer.k_norm"}, 64);

  made.start_layer(0);
  made.set_for_each_layer("ple.layers", {0});
  made.set_for_each_layer("ple.layer_multipliers", {1001, 7919, 104'729});
  made.set_for_each_layer("ple.head_offsets", {0, 53});
  made.set_for_each_layer("ple.head_vocab_sizes", {53, 59});
  made.add_random("per_layer_token_embd.weight", 32, 53 + 59);
  made.matrix("ple_key", 64, streams * width);
  made.matrix("ple_value", 64, width);
  made.gains({"ple_norm_key", "ple_norm_query", "ple_norm_conv"}, streams * width);
  made.add_random(made.block + "ple_conv1d.weight", 4, streams * width);
  return made.file;
}

}  // namespace tgraph::testing::families
