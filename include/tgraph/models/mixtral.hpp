#pragma once

#include <tgraph/models/llama.hpp>
#include <tgraph/models/mixture.hpp>

namespace tgraph::models {

/// A llama with experts, which GGUF knows by the same name.
struct mixtral : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + llama::mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    const auto h = norm(g, x, "ffn_norm");
    return x + mix_experts(g, h, route(g.matrix("ffn_gate_inp") * h, g.number("expert_used_count")));
  }

  static constexpr auto tensor_parallel = mixture_policy;

  static constexpr const char* gguf_name = "llama";
  static bool claims(const checkpoint& file) { return settings(file).number("expert_count", 0) != 0; }

  static void translate(folder_config& config) {
    config.translate_as_decoder();
    config.set("expert_count", config.count("num_local_experts", 8));
    config.set("expert_used_count", config.count("num_experts_per_tok", 2));
  }

  // clang-format off
  static constexpr renamed_tensor expert_tensors[] = {
      {"layers.{}.block_sparse_moe.gate",          "blk.{}.ffn_gate_inp"},
      {"layers.{}.block_sparse_moe.experts.{}.w1", "blk.{}.ffn_gate_exps"},
      {"layers.{}.block_sparse_moe.experts.{}.w3", "blk.{}.ffn_up_exps"},
      {"layers.{}.block_sparse_moe.experts.{}.w2", "blk.{}.ffn_down_exps"}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "mixtral", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm}, .pairs_rope_rows = true,
       .kv_heads = 8, .context = 131'072, .epsilon = 1e-5, .rope_base = 1e6,
       .translate = translate, .renamed = {expert_tensors, mixture_tensors}}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    stock_decoder::prepare(file, wanted);
    prepare_experts(file);
  }
};

}  // namespace tgraph::models
