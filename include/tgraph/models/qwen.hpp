#pragma once

#include <tgraph/models/llama.hpp>

namespace tgraph::models {

/// Qwen2 and 2.5. A matrix brings its bias by itself.
struct qwen2 : llama_like<rope_mode::neox> {
  static constexpr const char* gguf_name = "qwen2";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen2", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .windows = window_rule::late_layers_on_request, .qkv_biases = true,
       .kv_heads = 32, .context = 32'768, .window = 4096}};
  // clang-format on
};

struct qwen3 : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    return x + feed_forward(g, norm(g, x, "ffn_norm"));
  }

  /// Attention whose queries and keys are normalised head by head.
  static constexpr tensor mix(builder& g, tensor h, const attention_options& options = {}) {
    const auto queries = rope<rope_mode::neox>(norm(g, project_heads(g, "attn_q", h), "attn_q_norm"), g.angles());
    const auto keys = rope<rope_mode::neox>(norm(g, project_heads(g, "attn_k", h), "attn_k_norm"), g.angles());
    return attend(g, queries, keys, project_heads(g, "attn_v", h), options);
  }

  static constexpr const char* gguf_name = "qwen3";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, layer_tensors::feed_forward_norm,
                   layer_tensors::feed_forward},
       .windows = window_rule::late_layers_on_request,
       .kv_heads = 32, .head_size = 128, .context = 32'768, .window = 4096}};
  // clang-format on
};

}  // namespace tgraph::models
