#pragma once

#include <tgraph/models/llama.hpp>

namespace tgraph::models {

/// Qwen2 and 2.5. A matrix brings its bias by itself.
using qwen2 = llama<false, rope_mode::neox>;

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
};

}  // namespace tgraph::models
