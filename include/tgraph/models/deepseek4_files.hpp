#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/io/folder_format.hpp>
#include <tgraph/models/mixture.hpp>
#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/hyper_connections.hpp>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

namespace tgraph::models {

/// How `deepseek4` reads its folders and GGUF files.
struct deepseek4_files : stock_decoder {
  enum { window_kind, compressed_kind, indexed_kind, attention_kinds };
  static constexpr const char* layer_kinds[] = {"window",        "compressed",        "indexed",
                                                "hashed window", "hashed compressed", "hashed indexed"};

  static void translate(folder_config& config) {
    config.allow_only("scoring_func", R"("sqrtsoftplus")");
    config.allow_only("norm_topk_prob", "true");
    config.translate_as_decoder();
    const int layers = config.translated().layers();
    const double size = config.translated().number("attention.key_length");
    config.set("rope.dimension_count", config.has("qk_rope_head_dim")
                                           ? config.count("qk_rope_head_dim")
                                           : floor(size * config.positive("partial_rotary_factor", 0.125)));
    config.set("rope.freq_base",
               config.positive("rope_parameters.main.rope_theta", config.positive("rope_theta", 10'000)));
    config.set("attention.compress_rope_freq_base",
               config.positive("rope_parameters.compress.rope_theta", config.positive("compress_rope_theta", 160'000)));
    config.allow_only("rope.attention_factor", "1");
    config.set("rope.scaling.attn_factor", 1);
    config.set_list("attention.compress_ratios", ratios_of(config, layers));
    config.set("hash_layer_count", hashed_layers_of(config));
    config.ignore_tensors("mtp.");
  }

  static constexpr const char* gguf_name = "deepseek4";

  // clang-format off
  static constexpr folder_setting own_settings[] = {
      {"hc_mult",               "hyper_connection.count",               4},
      {"hc_sinkhorn_iters",     "hyper_connection.sinkhorn_iterations", 20},
      {"hc_eps",                "hyper_connection.epsilon",             1e-6},
      {"o_groups",              "attention.output_group_count",         8},
      {"index_head_dim",        "attention.indexer.key_length",         128},
      {"index_topk",            "attention.indexer.top_k",              512},
      {"n_routed_experts",      "expert_count",                         256},
      {"num_experts_per_tok",   "expert_used_count",                    6},
      {"routed_scaling_factor", "expert_weights_scale",                 1.5},
      {"swiglu_limit",          "swiglu_clamp_exp",                     10}};

  static constexpr renamed_tensor own_tensors[] = {
      {"hc_head_fn",                              "output_hc_fn.weight"},
      {"hc_head_base",                            "output_hc_base.weight"},
      {"hc_head_scale",                           "output_hc_scale.weight"},
      {"layers.{}.hc_attn_fn",                    "blk.{}.hc_attn_fn.weight"},
      {"layers.{}.hc_attn_base",                  "blk.{}.hc_attn_base.weight"},
      {"layers.{}.hc_attn_scale",                 "blk.{}.hc_attn_scale.weight"},
      {"layers.{}.hc_ffn_fn",                     "blk.{}.hc_ffn_fn.weight"},
      {"layers.{}.hc_ffn_base",                   "blk.{}.hc_ffn_base.weight"},
      {"layers.{}.hc_ffn_scale",                  "blk.{}.hc_ffn_scale.weight"},
      {"layers.{}.attn_norm",                     "blk.{}.attn_norm"},
      {"layers.{}.attn.attn_sink",                "blk.{}.attn_sinks.weight"},
      {"layers.{}.attn.wq_a",                     "blk.{}.attn_q_a"},
      {"layers.{}.attn.q_norm",                   "blk.{}.attn_q_a_norm"},
      {"layers.{}.attn.wq_b",                     "blk.{}.attn_q_b"},
      {"layers.{}.attn.wkv",                      "blk.{}.attn_kv"},
      {"layers.{}.attn.kv_norm",                  "blk.{}.attn_kv_a_norm"},
      {"layers.{}.attn.wo_a",                     "blk.{}.attn_output_a"},
      {"layers.{}.attn.wo_b",                     "blk.{}.attn_output_b"},
      {"layers.{}.attn.compressor.ape",           "blk.{}.attn_compressor_ape.weight"},
      {"layers.{}.attn.compressor.wkv",           "blk.{}.attn_compressor_kv"},
      {"layers.{}.attn.compressor.wgate",         "blk.{}.attn_compressor_gate"},
      {"layers.{}.attn.compressor.norm",          "blk.{}.attn_compressor_norm"},
      {"layers.{}.attn.indexer.wq_b",             "blk.{}.indexer.attn_q_b"},
      {"layers.{}.attn.indexer.weights_proj",     "blk.{}.indexer.proj"},
      {"layers.{}.attn.indexer.compressor.ape",   "blk.{}.indexer_compressor_ape.weight"},
      {"layers.{}.attn.indexer.compressor.wkv",   "blk.{}.indexer_compressor_kv"},
      {"layers.{}.attn.indexer.compressor.wgate", "blk.{}.indexer_compressor_gate"},
      {"layers.{}.attn.indexer.compressor.norm",  "blk.{}.indexer_compressor_norm"},
      {"layers.{}.ffn_norm",                      "blk.{}.ffn_norm"},
      {"layers.{}.ffn.gate.weight",               "blk.{}.ffn_gate_inp.weight"},
      {"layers.{}.ffn.gate.bias",                 "blk.{}.exp_probs_b.bias"},
      {"layers.{}.ffn.gate.tid2eid",              "blk.{}.ffn_gate_tid2eid.weight"},
      {"layers.{}.ffn.experts.{}.w1",             "blk.{}.ffn_gate_exps"},
      {"layers.{}.ffn.experts.{}.w3",             "blk.{}.ffn_up_exps"},
      {"layers.{}.ffn.experts.{}.w2",             "blk.{}.ffn_down_exps"},
      {"layers.{}.ffn.shared_experts.w1",         "blk.{}.ffn_gate_shexp"},
      {"layers.{}.ffn.shared_experts.w3",         "blk.{}.ffn_up_shexp"},
      {"layers.{}.ffn.shared_experts.w2",         "blk.{}.ffn_down_shexp"}};

  static constexpr folder_format hugging_face[] = {
      {.model_type = "deepseek_v4", .gguf_name = gguf_name, .tensors = {}, .settings = own_settings,
       .rope_scalings = {"yarn"}, .partial_rope = true, .heads = 64, .kv_heads = 1, .head_size = 512,
       .context = 1 << 20, .window = 128, .translate = translate, .renamed = {own_tensors}, .token_table = "embed",
       .output_matrix = "head"}};
  // clang-format on

  static void leave_out_of_prediction(checkpoint& file) {
    file.metadata.erase(settings(file).full_key("hash_layer_count"));
  }

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    prepare_settings(file);
    prepare_experts(file);
    place_ropes(file);
    const settings known(file);
    constexpr int root_softplus = 4;
    if (known.number("expert_gating_func", 0) == root_softplus)
      file.metadata.erase(known.full_key("expert_gating_func"));
    if (!known.has("swiglu_clamp_shexp"))
      set_each_layer(file, "swiglu_clamp_shexp",
                     [](int /*layer*/, const settings& own) { return own.number("swiglu_clamp_exp"); });

    const int size = known.count("attention.key_length", widest_values);
    const int streams = known.count("hyper_connection.count", most_streams);
    const int groups = known.count("attention.output_group_count", most_experts_used);
    const int pieces = std::gcd(streams * known.count("embedding_length", 1 << 24), ops::hyper_connection::most_pieces);
    file.set(known.full_key("piece_length"), known.number("embedding_length") * streams / pieces);
    file.set(known.full_key("group_length"), known.number("attention.head_count") * size / groups);
    file.add_floats("attn_q_norm.weight", std::vector<float>(size, 1));
    file.add_floats("stream_shares.weight", std::vector(streams, 1.0F / static_cast<float>(streams)));
    file.tensors.at("stream_shares.weight").is_optional = true;  // Only taps read it.
    prepare_connection(file, "output_hc", streams, pieces);

    set_each_layer(file, "blocks_overlap",
                   [&](int layer, const settings& /*own*/) { return has_matrix(file, layer, "indexer.proj") ? 1 : 0; });
    set_each_layer(file, "layer_kind", [&](int layer, const settings& own) {
      for (const char* name : {"hc_attn", "hc_ffn"})
        prepare_connection(file, name_in_layer(layer, name, ""), streams, pieces);
      const std::string stack = name_in_layer(layer, "attn_output_a");
      if (const stored_tensor* found = file.find_tensor(stack)) reshape(file, stack, found->rows() / groups, groups);
      const bool is_hashed = layer < own.number("hash_layer_count", 0);
      if (is_hashed) prepare_hash(file, layer);
      const int attention = own.number("attention.compress_ratios") == 0 ? window_kind
                            : own.number("blocks_overlap") != 0          ? indexed_kind
                                                                         : compressed_kind;
      return attention + (is_hashed ? attention_kinds : 0);
    });
    // A drafter's file has these too.
    if (std::ranges::count(known.numbers("blocks_overlap"), 1) == 0)
      std::erase_if(file.metadata,
                    [](const auto& entry) { return entry.first.find(".indexer.") != std::string::npos; });
  }

 private:
  static std::vector<double> ratios_of(const folder_config& config, int layers) {
    const std::string types[] = {"sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"};
    const int usual[] = {0, 4, 128};
    const int own[] = {0, config.count("compress_rates." + types[1], config.count("compress_rate_csa", usual[1])),
                       config.count("compress_rates." + types[2], config.count("compress_rate_hca", usual[2]))};
    std::vector<double> ratios;
    const auto read = [&](const char* key, const auto& listed, const auto& known) {
      for (const auto& each : listed) {
        const auto found = std::ranges::find(known, each);
        if (found == std::end(known)) config.refuse(key, "it has a kind of layer that is not supported");
        ratios.push_back(own[found - std::begin(known)]);
      }
      if (std::ssize(ratios) < layers) config.refuse(key, "it should have an entry for each layer");
    };
    if (config.has("layer_types")) {
      read("layer_types", config.texts("layer_types"), types);
    } else {
      read("compress_ratios", config.counts("compress_ratios"), usual);
    }
    return ratios;
  }

  static double hashed_layers_of(const folder_config& config) {
    if (!config.has("mlp_layer_types")) return config.count("num_hash_layers", 3, 0);
    const std::vector<std::string> types = config.texts("mlp_layer_types");
    const auto first_routed = std::ranges::find(types, "moe");
    if (std::count(types.begin(), first_routed, "hash_moe") != first_routed - types.begin() ||
        std::count(first_routed, types.end(), "moe") != types.end() - first_routed)
      config.refuse("mlp_layer_types", "it should be hash_moe, and then moe");
    return static_cast<double>(first_routed - types.begin());
  }

  /// Only layers with a compressor have YaRN, with a base of their own.
  static void place_ropes(checkpoint& file) {
    const auto by_kind = [&](const char* key, double plain, double compressed) {
      set_each_layer(file, key, [&](int /*layer*/, const settings& own) {
        return own.number("attention.compress_ratios") == 0 ? plain : compressed;
      });
    };
    const settings known(file);
    by_kind("rope.freq_base", known.number("rope.freq_base", 10'000),
            known.number("attention.compress_rope_freq_base"));
    if (known.text("rope.scaling.type", "") != "yarn") return;
    by_kind("rope.scaling.factor", 1, known.number("rope.scaling.factor", 1));
    file.set(known.full_key("rope.scaling.yarn_attn_factor"), 1);
  }

  /// Cuts the columns of `fn` into pieces, and gives each gate its scale.
  static void prepare_connection(checkpoint& file, const std::string& start, int streams, int pieces) {
    const std::string name = start + "_fn.weight";
    const std::vector<float> whole = values_of(file, name);
    const std::int64_t rows = file.tensors.at(name).rows();
    const std::int64_t length = file.tensors.at(name).columns() / pieces;
    std::vector<float> cut;
    for (int piece = 0; piece < pieces; ++piece)
      for (std::int64_t row = 0; row < rows; ++row)
        std::copy_n(whole.begin() + row * file.tensors.at(name).columns() + piece * length, length,
                    std::back_inserter(cut));
    require(cut.size() == whole.size(), error_kind::bad_file, file.source, ": the tensor \"", name,
            "\" does not have a column for each value of the streams");
    file.add_floats(name, cut);
    reshape(file, name, rows, pieces);

    const std::vector<float> of_parts = values_of(file, start + "_scale.weight");
    std::vector<float> scales;
    for (std::size_t part = 0; part < of_parts.size() && part < 3; ++part)
      scales.insert(scales.end(), part < 2 ? streams : streams * streams, of_parts[part]);
    file.add_floats(start + "_scale.weight", scales);
  }

  /// A hashed layer has no use for a bias.
  static void prepare_hash(checkpoint& file, int layer) {
    const std::string name = name_in_layer(layer, "ffn_gate_tid2eid");
    const std::vector<double> experts = take_integers(file, name);
    file.add_floats(name, {experts.begin(), experts.end()});
    reshape(file, name, std::ssize(experts) / settings(file, layer).count("expert_used_count"));
    file.tensors.erase(name_in_layer(layer, "exp_probs_b", ".bias"));
  }
};

}  // namespace tgraph::models
