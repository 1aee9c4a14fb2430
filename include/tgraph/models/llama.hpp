#pragma once

#include <tgraph/models/stock_decoder.hpp>

namespace tgraph::models {

/// Llama 2 and 3, Mistral and SmolLM2. Llama 3.1 and later have frequency factors.
template <bool HasFrequencyFactors = false, rope_mode Mode = rope_mode::normal> struct llama : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto h = norm(g, x, "attn_norm");
    x = x + attend(g, turn(g, project_heads(g, "attn_q", h)), turn(g, project_heads(g, "attn_k", h)),
                   project_heads(g, "attn_v", h), attention_settings(g));
    return x + feed_forward(g, norm(g, x, "ffn_norm"));
  }

  static constexpr tensor turn(builder& g, tensor x) {
    if (HasFrequencyFactors) return rope<Mode>(x, g.angles(), g.vector("rope_freqs"));
    return rope<Mode>(x, g.angles());
  }
};

}  // namespace tgraph::models
