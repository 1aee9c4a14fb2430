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

  /// Most layers see only a window, and have a rope of their own.
  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    const auto set_default = [&](const char* key, double value) {
      if (!known.has(key)) file.set(known.full_key(key), value);
    };
    // Ollama's files. Those with a vision tower leave out the scaling that all such models have.
    if (known.has("mm.tokens_per_image") && !known.has("rope.freq_base") && !known.has("rope.scaling.type"))
      set_default("rope.scaling.factor", 8);
    rename_setting(file, "rope.global.freq_base", "rope.freq_base");
    rename_setting(file, "rope.local.freq_base", "rope.freq_base_swa");
    set_default("attention.layer_norm_rms_epsilon", 1e-6);
    set_default("rope.freq_base", 1e6);

    const int width = known.count("embedding_length");
    if (known.number("embedding_scale", 0) == 0) file.set(known.full_key("embedding_scale"), sqrt(width));
    if (known.layers() == 62)  // The 27B model.
      set_default("attention.scale", sqrt(known.number("attention.head_count") / width));
    set_default("attention.sliding_window_pattern", 6);
    set_default("rope.freq_base_swa", 10000);
    stock_decoder::prepare(file, wanted);
    set_each_layer(file, "rope.scaling.factor", [](int /*layer*/, const settings& own) {
      return own.number("attention.sliding_window", 0) != 0 ? 0 : own.number("rope.scaling.factor", 0);
    });
  }
};

}  // namespace tgraph::models
