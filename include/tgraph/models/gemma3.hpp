#pragma once

#include <tgraph/models/qwen.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph::models {

struct gemma3 : stock_decoder {
  static constexpr tensor embed(builder& g) { return decoder::embed(g) * g.number("embedding_scale"); }

  static constexpr tensor layer(builder& g, tensor x) {
    x = x + norm(g, qwen3::mix(g, norm(g, x, "attn_norm"), attention_settings(g)), "post_attention_norm");
    return x + norm(g, feed_forward<ops::gelu>(g, norm(g, x, "ffn_norm")), "post_ffw_norm");
  }

  static constexpr tensor head(builder& g, tensor x) {
    return softcap(decoder::head(g, x), g.number("final_logit_softcapping", 0));
  }

  /// GGUF has no key for the scale of the scores, and knows the 27B model, which differs, by its 62 layers.
  static double query_scalar(int layers, int width, int heads, int head_size) {
    return layers == 62 ? static_cast<double>(width) / heads : head_size;
  }

  static constexpr const char* gguf_name = "gemma3";

  // clang-format off
  static constexpr layer_tensor sandwich_norms[] = {
      {"post_attention_layernorm",   "post_attention_norm", layer_tensor::kind::norm},
      {"pre_feedforward_layernorm",  "ffn_norm",            layer_tensor::kind::norm},
      {"post_feedforward_layernorm", "post_ffw_norm",       layer_tensor::kind::norm}};
  static constexpr folder_setting softcap_setting[] = {{"final_logit_softcapping", "final_logit_softcapping"}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "gemma3_text", .multimodal_type = "gemma3", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, sandwich_norms, layer_tensors::feed_forward},
       .settings = softcap_setting, .rope_scalings = {"linear"}, .activation = "gelu_pytorch_tanh",
       .activation_key = "hidden_activation", .windows = window_rule::alternating, .norm_offset = 1,
       .implied_query_scalar = query_scalar, .heads = 8, .kv_heads = 4, .head_size = 256, .context = 131'072,
       .window = 4096, .rope_base = 1'000'000, .query_scalar = 256, .tied = true}};
  // clang-format on

  /// Most layers see only a window, and have a rope of their own.
  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    // Ollama's files. Those with a vision tower leave out the scaling that all such models have.
    if (known.has("mm.tokens_per_image") && !known.has("rope.freq_base") && !known.has("rope.scaling.type"))
      set_default(file, "rope.scaling.factor", 8);
    rename_setting(file, "rope.global.freq_base", "rope.freq_base");
    rename_setting(file, "rope.local.freq_base", "rope.freq_base_swa");
    set_default(file, "attention.layer_norm_rms_epsilon", 1e-6);
    set_default(file, "rope.freq_base", 1e6);

    const int width = known.count("embedding_length");
    if (known.number("embedding_scale", 0) == 0) file.set(known.full_key("embedding_scale"), sqrt(width));
    if (known.layers() == 62)  // The 27B model.
      set_default(file, "attention.scale", sqrt(known.number("attention.head_count") / width));
    set_default(file, "attention.sliding_window_pattern", 6);
    set_default(file, "rope.freq_base_swa", 10000);
    stock_decoder::prepare(file, wanted);
    set_each_layer(file, "rope.scaling.factor", [](int /*layer*/, const settings& own) {
      return own.number("attention.sliding_window", 0) != 0 ? 0 : own.number("rope.scaling.factor", 0);
    });
  }
};

}  // namespace tgraph::models
