#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/graph/split_policy.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/ops/tap.hpp>
#include <tgraph/plan/options.hpp>

#include <string>
#include <string_view>
#include <utility>

namespace tgraph::models {

/// Gives a setting its usual key, unless the file has that too.
inline void rename_setting(checkpoint& file, std::string_view from, std::string_view to) {
  const settings known(file);
  auto entry = file.metadata.extract(known.full_key(from));
  if (!entry.empty()) file.metadata.try_emplace(known.full_key(to), std::move(entry.mapped()));
}

inline void set_default(checkpoint& file, std::string_view key, double value) {
  if (const settings known(file); !known.has(key)) file.set(known.full_key(key), value);
}

/// What files may leave out: a tied output matrix, the sizes of a head, and today's key for linear rope scaling.
inline void fill_in_defaults(checkpoint& file) {
  const stored_tensor* table = file.find_tensor("token_embd.weight");
  if (table != nullptr && file.find_tensor("output.weight") == nullptr) file.tensors["output.weight"] = *table;

  rename_setting(file, "rope.scale_linear", "rope.scaling.factor");
  const settings known(file);
  if (!known.has("attention.key_length") && known.has("attention.head_count")) {
    const int head_size = known.count("embedding_length") / known.count("attention.head_count");
    file.set(known.full_key("attention.key_length"), head_size);
  }
  if (!known.has("attention.head_count_kv") && known.has("attention.head_count"))
    file.metadata[known.full_key("attention.head_count_kv")] =
        *file.find_metadata(known.full_key("attention.head_count"));
  if (!known.has("rope.dimension_count") && known.has("attention.key_length"))
    file.set(known.full_key("rope.dimension_count"), known.number("attention.key_length"));
}

/// What decoder-only models share. An architecture derives from it, and adds `layer`.
struct decoder {
  static constexpr tensor norm(builder& g, tensor x, const char* gain) {
    return tap(gain, rms_norm(x, g.vector(gain), g.number("attention.layer_norm_rms_epsilon")));
  }

  static constexpr tensor project_heads(builder& g, const char* weights, tensor h) {
    return tap(weights, heads(g.matrix(weights) * h, g.number("attention.key_length")));
  }

  /// Caches the token's keys and values, attends, and projects the result.
  static constexpr tensor attend(builder& g, tensor queries, tensor keys, tensor values,
                                 const attention_options& options = {}) {
    store(g.cache("keys"), keys);
    store(g.cache("values"), values);
    const auto attended = tap("attention", attention(queries, g.cache("keys"), g.cache("values"), options));
    return tap("attn_output", g.matrix("attn_output") * merge(attended));
  }

  template <std::derived_from<activation> Activation = ops::silu>
  static constexpr tensor feed_forward(builder& g, tensor h) {
    const auto hidden = tap("ffn_hidden", glu<Activation>(g.matrix("ffn_gate") * h, g.matrix("ffn_up") * h));
    return tap("ffn_down", g.matrix("ffn_down") * hidden);
  }

  static constexpr tensor embed(builder& g) { return embedding(g.matrix("token_embd")); }
  static constexpr tensor head(builder& g, tensor x) { return g.matrix("output") * norm(g, x, "output_norm"); }

  static void prepare(checkpoint& file, const options& /*wanted*/) { fill_in_defaults(file); }

  /// Which weights and caches are split over devices, and how.
  static constexpr const char* key_heads = "attention.head_count_kv";
  static constexpr const char* query_heads = "attention.head_count";
  // clang-format off
  static constexpr auto tensor_parallel = std::to_array<placement>({
      {"token_embd",  split::rows,    "vocabulary"},
      {"output",      split::rows,    "vocabulary"},
      {"attn_q",      split::rows,    key_heads},
      {"attn_k",      split::rows,    key_heads, {}, query_heads},
      {"attn_v",      split::rows,    key_heads, {}, query_heads},
      {"attn_output", split::columns, key_heads},
      {"keys",        split::rows,    key_heads},
      {"values",      split::rows,    key_heads},
      {"ffn_gate",    split::rows,    "feed-forward"},
      {"ffn_up",      split::rows,    "feed-forward"},
      {"ffn_down",    split::columns, "feed-forward"},
  });
  // clang-format on
};

}  // namespace tgraph::models
