#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/models/qwen.hpp>

namespace tgraph::models {

/// GLM-4.5, 4.6 and 4.7. Their first layers are dense, and Air has no norms on its heads.
struct glm4moe : stock_decoder {
  enum { with_experts = 1, with_head_norms = 2 };
  static constexpr const char* layer_kinds[] = {"dense", "expert", "normed dense", "normed expert"};

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    const auto mix = (kind & with_head_norms) != 0 ? qwen3::mix : qwen2::mix;
    x = x + mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    const auto h = norm(g, x, "post_attention_norm");
    if ((kind & with_experts) == 0) return x + feed_forward(g, h);
    return x + shared_expert(g, h) + mix_experts(g, h, route_by_settings(g, h));
  }

  static constexpr tensor hidden(builder& g, tensor x) { return norm(g, x, "output_norm"); }
  static constexpr std::array<int, 2> prediction_kinds{with_experts, with_experts | with_head_norms};

  static constexpr auto tensor_parallel = mixture_policy;

  static void translate(folder_config& config) {
    config.translate_as_decoder();
    translate_router(config, route_score::sigmoid, {.experts = 128, .used = 8});
  }

  static constexpr const char* gguf_name = "glm4moe";
  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"layers.{}.input_layernorm",          "blk.{}.attn_norm"},
      {"layers.{}.self_attn.q_norm",         "blk.{}.attn_q_norm"},
      {"layers.{}.self_attn.k_norm",         "blk.{}.attn_k_norm"},
      {"layers.{}.post_attention_layernorm", "blk.{}.post_attention_norm"}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "glm4_moe", .gguf_name = gguf_name, .tensors = {}, .windows = window_rule::nothing,
       .partial_rope = true, .heads = 96, .kv_heads = 8, .context = 131'072, .epsilon = 1e-5, .rotated_share = 0.5,
       .translate = translate, .renamed = {renamed_tensors::attention, own_tensors, mixture_tensors},
       .prediction_tensors = prediction_tensors}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    stock_decoder::prepare(file, wanted);
    prepare_routers(file);
    set_each_layer(file, "layer_kind", [&](int layer, const settings& /*own*/) {
      return (has_router(file, layer) ? with_experts : 0) +
             (has_matrix(file, layer, "attn_q_norm") ? with_head_norms : 0);
    });
  }
};

}  // namespace tgraph::models
