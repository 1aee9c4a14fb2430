#pragma once

#include <string>
#include <vector>

#include "support/synthetic_sparse.hpp"

#include <tgraph/formats/settings.hpp>

namespace tgraph::testing::families {

/// It reads its target's first two layers, and borrows its table.
inline checkpoint as_block_drafter(maker made, int block) {
  made.set("block_size", block);
  made.set("mask_token", 9);
  made.set_for_each_layer("target_layers", {1, 2});
  made.block.clear();
  made.matrix("fc", 2 * width, width);
  made.gains({"enc.output_norm"});
  made.file.tensors.erase("token_embd.weight");
  return made.as_decoder();
}

inline checkpoint dflash(int block) {
  maker made("dflash", {{"attention.head_count", 4}, {"attention.head_count_kv", 2}});
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.gains({"attn_norm", "ffn_norm"});
    made.gains({"attn_q_norm", "attn_k_norm"}, 16);
    made.attention(16, 4, 2);
    made.feed_forward();
  }
  return as_block_drafter(made, block);
}

inline checkpoint deepseek4_drafter() {
  maker made = deepseek4_layers("dflash", 64, 1, {0, 0});
  made.add_random("markov_w1.weight", 32, vocabulary);
  made.add_matrix("markov_w2.weight", 32, vocabulary);
  return as_block_drafter(made, 5);
}

/// Adds a prediction head, whose layer is a copy of `layer`.
inline checkpoint with_head(const checkpoint& trunk, int layer) {
  synthetic made(std::string(trunk.text("general.architecture")));
  made.file = trunk;
  const int layers = settings(trunk).layers();
  const std::string from = "blk." + std::to_string(layer) + ".";
  const std::string to = "blk." + std::to_string(layers) + ".";
  for (const auto& [name, tensor] : trunk.tensors)
    if (name.starts_with(from)) made.file.tensors[to + name.substr(from.size())] = tensor;
  for (auto& [key, value] : made.file.metadata)
    if (key.ends_with("compress_ratios") && value.is_array) value.numbers.push_back(value.numbers[layer]);
  made.set("block_count", layers + 1);
  made.set("nextn_predict_layers", 1);
  made.add_matrix(to + "nextn.eh_proj.weight", 2 * width, width);
  made.add_gain(to + "nextn.enorm.weight", width);
  made.add_gain(to + "nextn.hnorm.weight", trunk.tensors.contains("output_hc_up.weight") ? streams * width : width);
  return made.file;
}

}  // namespace tgraph::testing::families
