#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/llama.hpp>

namespace tgraph::models {

/// Mistral Small 3 and Ministral 3: a llama whose attention may sharpen past the original context.
struct mistral3 : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    attention_options options = attention_settings(g);
    options.temperature = g.number("attention.temperature_scale", 0);
    options.temperature_span = g.number("rope.scaling.original_context_length", 0);
    x = x + llama::mix(g, norm(g, x, "attn_norm"), options);
    return x + feed_forward(g, norm(g, x, "ffn_norm"));
  }

  static void translate(folder_config& config) {
    config.translate_as_decoder();
    config.set("attention.temperature_scale", config.positive("rope.llama_4_scaling_beta"));
  }

  static constexpr const char* gguf_name = "mistral3";
  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "ministral3", .multimodal_type = "mistral3", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .rope_scalings = {"yarn"}, .pairs_rope_rows = true,
       .kv_heads = 8, .head_size = 128, .context = 262'144, .epsilon = 1e-5,
       .translate = translate, .own_keys = {"llama_4_scaling_beta", "max_position_embeddings"}},
      {.model_type = "mistral", .multimodal_type = "mistral3", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .windows = window_rule::listed_layers, .pairs_rope_rows = true,
       .kv_heads = 8, .context = 131'072, .window = 4096}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    if (file.metadata.erase(settings(file).full_key("rope.scaling.yarn_log_multiplier")) > 0)
      cancel_yarn_magnitude(file);
    stock_decoder::prepare(file, wanted);
  }
};

}  // namespace tgraph::models
