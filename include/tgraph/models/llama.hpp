#pragma once

#include <tgraph/models/decoder.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/split/inference.hpp>

namespace tgraph::models {

/// Llama 2 and 3, Mistral and SmolLM2. Llama 3.1 and later have frequency factors.
template <bool HasFrequencyFactors = false> struct llama : decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto keys = g.cache("keys");
    const auto values = g.cache("values");
    const auto size = g.number("attention.key_length");

    auto h = norm(g, x, "attn_norm");
    const auto queries = turn(g, heads(g.matrix("attn_q") * h, size));
    store(keys, turn(g, heads(g.matrix("attn_k") * h, size)));
    store(values, heads(g.matrix("attn_v") * h, size));
    x = x + g.matrix("attn_output") * merge(attention(queries, keys, values));

    h = norm(g, x, "ffn_norm");
    return x + g.matrix("ffn_down") * (silu(g.matrix("ffn_gate") * h) * (g.matrix("ffn_up") * h));
  }

  static constexpr tensor turn(builder& g, tensor x) {
    if (HasFrequencyFactors) return rope<rope_mode::normal>(x, g.angles(), g.vector("rope_freqs"));
    return rope<rope_mode::normal>(x, g.angles());
  }

  static constexpr placement tensor_parallel[] = {
      {"attn_q", split::rows},   {"attn_k", split::rows}, {"attn_v", split::rows},
      {"keys", split::rows},     {"values", split::rows}, {"attn_output", split::columns},
      {"ffn_gate", split::rows}, {"ffn_up", split::rows}, {"ffn_down", split::columns},
  };
};

}  // namespace tgraph::models
