#pragma once

#include <tgraph/models/stock_decoder.hpp>

namespace tgraph::models {

/// Llama's layer, with either pairing of rope's dimensions.
template <rope_mode Mode> struct llama_like : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    return x + feed_forward(g, norm(g, x, "ffn_norm"));
  }

  static constexpr tensor mix(builder& g, tensor h, const attention_options& options) {
    const auto queries = rope<Mode>(project_heads(g, "attn_q", h), g.angles());
    const auto keys = rope<Mode>(project_heads(g, "attn_k", h), g.angles());
    return attend(g, queries, keys, project_heads(g, "attn_v", h), options);
  }
};

/// Llama 2 and 3, Mistral and SmolLM2.
struct llama : llama_like<rope_mode::normal> {
  static constexpr const char* gguf_name = "llama";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "llama", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .rope_scalings = {"linear", "yarn", "llama3"}, .windows = window_rule::nothing, .pairs_rope_rows = true,
       .context = 2048},
      {.model_type = "mistral", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .rope_scalings = {"linear", "yarn", "llama3"}, .windows = window_rule::listed_layers, .pairs_rope_rows = true,
       .kv_heads = 8, .context = 131'072, .window = 4096}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    require(settings(file).number("expert_count", 0) == 0, error_kind::bad_file, file.source,
            ": a llama with experts is the architecture \"mixtral\", which this program lacks");
    stock_decoder::prepare(file, wanted);
  }
};

}  // namespace tgraph::models
