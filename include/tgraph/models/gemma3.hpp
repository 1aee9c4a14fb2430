#pragma once

#include <tgraph/models/qwen.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph::models {

struct gemma3 : decoder {
  static constexpr tensor embed(builder& g) { return decoder::embed(g) * g.number("embedding_scale"); }

  static constexpr tensor layer(builder& g, tensor x) {
    const attention_options options{.scale = g.number("attention.scale", 0),
                                    .window = g.number("attention.sliding_window", 0)};
    x = x + norm(g, qwen3::mix(g, norm(g, x, "attn_norm"), options), "post_attention_norm");
    return x + norm(g, feed_forward<ops::gelu>(g, norm(g, x, "ffn_norm")), "post_ffw_norm");
  }

  static constexpr tensor head(builder& g, tensor x) {
    return softcap(decoder::head(g, x), g.number("final_logit_softcapping", 0));
  }

  /// Most layers see only a window, and have a rope of their own.
  static void prepare(checkpoint& file, const options& wanted) {
    decoder::prepare(file, wanted);
    const settings known(file);
    const int width = known.count("embedding_length");
    file.set(known.full_key("embedding_scale"), sqrt(width));
    if (known.layers() == 62 && !known.has("attention.scale"))  // The 27B model.
      file.set(known.full_key("attention.scale"), sqrt(known.number("attention.head_count") / width));
    if (known.number("attention.sliding_window", 0) == 0) return;

    const char* pattern = "attention.sliding_window_pattern";
    const auto set_in_windows = [&](const char* key, double local, double global) {
      metadata_value each{.is_array = true};
      for (int layer = 0; layer < known.layers(); ++layer) {
        const bool is_local = known.numbers(pattern).size() > 1
                                  ? settings(file, layer).number(pattern) != 0
                                  : (layer + 1) % (known.has(pattern) ? known.count(pattern) : 6) != 0;
        each.numbers.push_back(is_local ? local : global);
      }
      file.metadata[known.full_key(key)] = each;
    };
    set_in_windows("attention.sliding_window", known.number("attention.sliding_window"), 0);
    set_in_windows("rope.freq_base", known.number("rope.freq_base_swa", 10000), known.number("rope.freq_base", 10000));
    set_in_windows("rope.scaling.factor", 0, known.number("rope.scaling.factor", 0));
  }
};

}  // namespace tgraph::models
