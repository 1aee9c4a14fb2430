#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/models/qwen.hpp>

namespace tgraph::models {

struct qwen3moe : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + qwen3::mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    return x + consult_experts(g, norm(g, x, "ffn_norm"));
  }

  static constexpr tensor consult_experts(builder& g, tensor h) {
    return mix_experts(g, h, route(g.matrix("ffn_gate_inp") * h, g.number("expert_used_count")));
  }

  static constexpr auto tensor_parallel = mixture_policy;

  static constexpr const char* gguf_name = "qwen3moe";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3_moe", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, layer_tensors::feed_forward_norm},
       .windows = window_rule::every_layer_on_request, .kv_heads = 4, .context = 32'768, .window = 4096,
       .experts = {.count = 128, .used = 8, .width = 768, .normalises = false}}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    stock_decoder::prepare(file, wanted);
    prepare_experts(file);
  }
};

}  // namespace tgraph::models
