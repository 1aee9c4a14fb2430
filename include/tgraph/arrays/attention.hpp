#pragma once

#include <tgraph/arrays/view.hpp>
#include <tgraph/ops/running_softmax.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph::arrays {

/// 32 values in Q8_0. On axis 0 a view of these counts blocks.
struct q8_0_block {
  float16 scale;
  std::int8_t codes[32];
};

template <class T>
concept cached_element = element<T> || std::same_as<std::remove_const_t<T>, q8_0_block>;

struct attention_options {
  float scale = 0;             ///< Multiplies the scores. 0: `1 / sqrt(head size)`.
  float softcap = 0;           ///< Bounds them smoothly. 0: no bound.
  bool is_causal = false;      ///< The queries are the last of the keys' tokens, and see no later one.
  std::int64_t window = 0;     ///< If causal, each sees this many tokens, itself included. 0: all.
  view<const float16> mask{};  ///< [keys, queries, 1 or heads, 1 or batch], added to the scores.
  view<const float> sinks{};   ///< [heads]: a score that takes weight but has no value.
};

namespace detail {

template <class T> inline constexpr int values_in = std::same_as<T, q8_0_block> ? 32 : 1;

template <class T> TGRAPH_HOST_DEVICE float value_at(const T* row, std::int64_t stride, int index) {
  if constexpr (std::same_as<T, q8_0_block>) {
    const q8_0_block& block = row[index / 32 * stride];
    return to_float(block.scale) * block.codes[index % 32];
  } else {
    return to_float(row[index * stride]);
  }
}

/// A call makes some values of one head of one query. Keys that it cannot see are never read.
template <class Y, class Query, class Cached> struct attention_work {
  static constexpr int values_a_call = 32;

  view<Y> y;
  view<const Query> queries;
  view<const Cached> keys;
  view<const Cached> values;
  attention_options options;
  axes calls{{divide_up(y.extents[0], values_a_call), y.extents[1], y.extents[2], y.extents[3]}};

  TGRAPH_HOST_DEVICE void operator()(std::int64_t flat) const {
    const axes call = unflatten(flat, calls);
    const int first = static_cast<int>(call[0]) * values_a_call;
    const std::int64_t head = call[1];
    const std::int64_t cached_head = head / (y.extents[1] / keys.extents[2]);
    const Query* query = queries.at({{0, call[2], head, call[3]}});
    const std::int64_t end = options.is_causal ? keys.extents[1] - y.extents[2] + call[2] + 1 : keys.extents[1];

    tgraph::detail::running_softmax<> running{-INFINITY};
    if (options.sinks.data != nullptr && *options.sinks.at({{head}}) > -INFINITY)
      running = {*options.sinks.at({{head}}), 1};
    float sums[values_a_call] = {};
    for (std::int64_t n = options.is_causal && options.window > 0 ? greater<std::int64_t>(0, end - options.window) : 0;
         n < end; ++n) {
      const float bias = options.mask.data != nullptr ? to_float(*options.mask.at({{n, call[2], head, call[3]}})) : 0;
      if (bias == -INFINITY) continue;
      const float score = bias + score_of(query, keys.at({{0, n, cached_head, call[3]}}));
      const float rescale = running.raise(score);
      const float weight = running.absorb(score);
      const Cached* value = values.at({{0, n, cached_head, call[3]}});
      TGRAPH_UNROLL
      for (int i = 0; i < values_a_call; ++i)
        if (first + i < y.extents[0])
          sums[i] = sums[i] * rescale + weight * value_at(value, values.strides[0], first + i);
    }
    TGRAPH_UNROLL
    for (int i = 0; i < values_a_call; ++i)
      if (first + i < y.extents[0])
        *y.at({{first + i, head, call[2], call[3]}}) = from_float<Y>(running.total == 0 ? 0 : sums[i] / running.total);
  }

  TGRAPH_HOST_DEVICE float score_of(const Query* query, const Cached* key) const {
    float dot = 0;
    for (int i = 0; i < queries.extents[0]; ++i)
      dot += value_at(query, queries.strides[0], i) * value_at(key, keys.strides[0], i);
    return options.softcap == 0 ? dot * options.scale : options.softcap * tanhf(dot * options.scale / options.softcap);
  }
};

}  // namespace detail

/// `queries`, `keys` and `values` are [values, tokens, heads, batch], and `y` is [values, heads, tokens, batch].
/// Consecutive query heads share a cached head. A query that sees nothing gives zeros.
template <element Y, element Query, cached_element Cached>
void attention(const executor auto& where, view<Y> y, view<Query> queries, view<Cached> keys, view<Cached> values,
               attention_options options = {}) {
  using stored = std::remove_const_t<Cached>;
  const auto [size, tokens, heads, batch] = queries.extents.values;
  require(keys.extents[0] * detail::values_in<stored> == size && keys.extents[2] > 0 && heads % keys.extents[2] == 0 &&
              keys.extents[3] == batch,
          heads, " query heads of ", size, " cannot share ", keys.extents[2], " key heads of ",
          keys.extents[0] * detail::values_in<stored>, " in a batch of ", keys.extents[3]);
  require(values.extents == axes{{values.extents[0], keys.extents[1], keys.extents[2], batch}},
          "there must be a value for each key");
  require(y.extents == axes{{values.extents[0] * detail::values_in<stored>, heads, tokens, batch}},
          "attention's result must be [values, heads, tokens, batch]");
  require(options.sinks.data == nullptr || options.sinks.extents[0] == heads, "there are ", options.sinks.extents[0],
          " sinks for ", heads, " heads");
  if (options.mask.data != nullptr)
    options.mask = detail::broadcast(options.mask, {{keys.extents[1], tokens, heads, batch}});
  if (options.scale == 0) options.scale = 1 / sqrtf(static_cast<float>(size));
  const detail::attention_work<Y, std::remove_const_t<Query>, stored> work{y, queries, keys, values, options};
  where.for_each(work.calls.product(), work);
}

}  // namespace tgraph::arrays
