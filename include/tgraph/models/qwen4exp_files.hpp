#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/ngram_table.hpp>
#include <tgraph/models/qwen35.hpp>

#include <string>
#include <vector>

namespace tgraph::models {

/// How `qwen4exp` reads its folders and GGUF files.
struct qwen4exp_files : stock_decoder {
  enum { attention_kind = qwen35moe::attention_kind, delta_net_kind, ngram_kind };
  static constexpr const char* layer_kinds[] = {"attention", "delta net", "n-gram"};

  static void translate(folder_config& config) {
    if (config.text("output_gate_type", "") != "sigmoid")
      config.refuse("output_gate_type", "only sigmoid is supported");
    config.translate_as_decoder();
    config.set("attention.indexer.head_count", config.count("indexer_n_heads"));
    config.set("attention.indexer.key_length", config.count("indexer_head_dim"));
    config.set("attention.indexer.top_k", config.count("indexer_budget"));
    config.set("attention.compress_ratios", config.count("indexer_compress_ratio"));
    config.ignore_tensors("mtp.");
    if (!config.has("ple_layer_ids")) return;
    std::vector<double> layers;
    for (const int number : config.counts("ple_layer_ids")) layers.push_back(number - 1);
    config.set_list("ple.layers", layers);
    if (layers.empty()) return;
    const std::vector<int> ends = config.counts("eos_token_id");
    if (ends.empty()) config.refuse("eos_token_id", "n-grams end at it, so it cannot be empty");
    config.set("ple.eos_token_id", ends[0]);
  }

  static constexpr const char* gguf_name = "qwen4exp";

  // clang-format off
  static constexpr folder_setting own_settings[] = {
      {"hc_count",        "hyper_connection.count", 4},
      {"ngram_size",      "ple.ngram_size",         3},
      {"heads_per_ngram", "ple.heads_per_ngram",    8}};

  static constexpr renamed_tensor own_tensors[] = {
      {"hyper_connection_mixer.hc_norm",                        "output_hc_norm", false, true},
      {"hyper_connection_mixer.input_mix_weight_down",          "output_hc_down"},
      {"hyper_connection_mixer.input_mix_weight_up",            "output_hc_up"},
      {"layers.{}.attn_hyper_connection.hc_norm",               "blk.{}.hc_attn_norm", false, true},
      {"layers.{}.attn_hyper_connection.input_mix_weight_down", "blk.{}.hc_attn_down"},
      {"layers.{}.attn_hyper_connection.input_mix_weight_up",   "blk.{}.hc_attn_up"},
      {"layers.{}.attn_hyper_connection.block_inject_weight",   "blk.{}.hc_attn_inject"},
      {"layers.{}.mlp_hyper_connection.hc_norm",                "blk.{}.hc_ffn_norm", false, true},
      {"layers.{}.mlp_hyper_connection.input_mix_weight_down",  "blk.{}.hc_ffn_down"},
      {"layers.{}.mlp_hyper_connection.input_mix_weight_up",    "blk.{}.hc_ffn_up"},
      {"layers.{}.mlp_hyper_connection.block_inject_weight",    "blk.{}.hc_ffn_inject"},
      {"layers.{}.self_attn.indexer.index_qk_proj",             "blk.{}.indexer.qk_proj"},
      {"layers.{}.self_attn.indexer.q_layernorm",               "blk.{}.indexer.q_norm", false, true},
      {"layers.{}.self_attn.indexer.k_layernorm",               "blk.{}.indexer.k_norm", false, true},
      {"layers.{}.ple.key_proj",                                "blk.{}.ple_key"},
      {"layers.{}.ple.value_proj",                              "blk.{}.ple_value"},
      {"layers.{}.ple.norm_key",                                "blk.{}.ple_norm_key", false, true},
      {"layers.{}.ple.norm_query",                              "blk.{}.ple_norm_query", false, true},
      {"layers.{}.ple.norm_conv",                               "blk.{}.ple_norm_conv", false, true},
      {"layers.{}.ple.conv1d",                                  "blk.{}.ple_conv1d"},
      {"layers.{}.ple.ple_embedding.layer_multipliers",         "blk.{}.ple.layer_multipliers"},
      {"layers.{}.ple.ple_embedding.ngram_heads_offsets",       "blk.{}.ple.head_offsets"},
      {"layers.{}.ple.ple_embedding.ngram_heads_vocab_sizes",   "blk.{}.ple.head_vocab_sizes"},
      {"layers.{}.ple.ple_embedding.ngram_embedding",           "per_layer_token_embd"},
      {"layers.{}.ple.ple_embedding.ngram_embedding.shard_{}",  "blk.{}.ple_shard.{}"}};

  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen4_exp_text", .multimodal_type = "qwen4_exp", .gguf_name = gguf_name,
       .tensors = {std::span(layer_tensors::attention).subspan(1), layer_tensors::head_norms}, .settings = own_settings,
       .windows = window_rule::nothing, .delta_nets = delta_net_form::split, .partial_rope = true,
       .rope_sections = true, .norm_offset = 1, .heads = 16, .kv_heads = 2, .head_size = 256, .context = 32'768,
       .experts = {.count = 512, .used = 10, .width = 512, .shared_width = 512}, .translate = translate,
       .own_keys = {"output_gate_type", "indexed_attention"}, .renamed = {own_tensors}, .final_norm = ""}};
  // clang-format on

  static void leave_out_of_prediction(checkpoint& file) {
    file.metadata.erase(settings(file).full_key("ple.layers"));
    file.tensors.erase("per_layer_token_embd.weight");
  }

  static void prepare(checkpoint& file, const options& wanted) {
    qwen35moe::prepare(file, wanted);
    const settings known(file);
    const int streams = known.count("hyper_connection.count", 64);
    file.set(known.full_key("stream_share"), 1.0 / streams);
    file.add_floats("stream_shares.weight", std::vector<float>(streams, 1.0F / static_cast<float>(streams)));
    file.add_floats("unit_gains.weight", std::vector<float>(known.count("embedding_length", 1 << 24), 1));
    reshape(file, "output_hc_norm.weight", streams);

    // With recent versions of transformers, llama.cpp's converter writes 0 for every layer.
    constexpr double released_ratio = 4;
    set_each_layer(file, "attention.compress_ratios", [](int /*layer*/, const settings& own) {
      const double given = own.number("attention.compress_ratios");
      return given != 0 ? given : released_ratio;
    });
    set_each_layer(file, "listed_blocks", [&](int layer, const settings& own) {
      for (const std::string start : {"hc_attn_", "hc_ffn_"}) prepare_connection(file, layer, start, streams);
      if (own.number("layer_kind") != static_cast<int>(attention_kind)) return 0;
      const std::int64_t size = own.count("attention.indexer.key_length");
      cut_rows(file, layer, "indexer.qk_proj",
               {{"indexer.q_proj", size * own.count("attention.indexer.head_count")}, {"indexer.k_proj", size}});
      return own.count("attention.indexer.top_k") / own.count("attention.compress_ratios");
    });
    file.metadata.erase(known.full_key("attention.indexer.top_k"));
    prepare_ngrams(file, streams);
  }

 private:
  static void prepare_connection(checkpoint& file, int layer, const std::string& start, int streams) {
    reshape(file, name_in_layer(layer, (start + "norm").c_str()), streams);
    const std::string both = start + "down_inject";
    if (const stored_tensor* found = file.find_tensor(name_in_layer(layer, both.c_str())))
      cut_rows(file, layer, both.c_str(),
               {{(start + "down").c_str(), found->rows() - streams}, {(start + "inject").c_str(), streams}});
  }

  static void prepare_ngrams(checkpoint& file, int streams) {
    const settings known(file);
    const std::span<const double> layers = known.numbers("ple.layers");
    if (layers.empty()) {
      file.set(known.full_key("ngram_length"), 1);
      file.look_up = [](std::span<const token> /*text*/, std::span<float> /*unused*/) {};
      return;
    }
    std::vector<double>& kinds = file.metadata.at(known.full_key("layer_kind")).numbers;
    const int layer = layers[0] >= 0 && layers[0] < known.layers() ? static_cast<int>(layers[0]) : -1;
    require(layers.size() == 1 && layer >= 0 && kinds[layer] == static_cast<int>(delta_net_kind), error_kind::bad_file,
            file.source, ": \"", known.full_key("ple.layers"), "\" should name one layer, which has a delta net");
    kinds[layer] = ngram_kind;
    for (const char* name : {"ple_norm_key", "ple_norm_query", "ple_norm_conv"})
      reshape(file, name_in_layer(layer, name), streams);
    dilate(file, name_in_layer(layer, "ple_conv1d"), known.count("ple.ngram_size", widest_convolution));
    const ngram_table table(file, layer);
    file.set(known.full_key("ngram_length"), table.size());
    file.look_up = table;
  }

  /// Puts zeros between a convolution's taps.
  static void dilate(checkpoint& file, const std::string& name, int distance) {
    const std::vector<float> taps = values_of(file, name);
    const std::int64_t count = file.tensors.at(name).columns();
    const std::int64_t rows = file.tensors.at(name).rows();
    std::vector<float> spread;
    for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      spread.resize(spread.size() + (tap % count == 0 ? 0 : distance - 1));
      spread.push_back(taps[tap]);
    }
    file.add_floats(name, spread);
    reshape(file, name, rows);
  }
};

}  // namespace tgraph::models
