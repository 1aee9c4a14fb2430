#pragma once

#include <tgraph/ops/attention.hpp>
#include <tgraph/plan/stages/head_steps.hpp>

namespace tgraph::detail {

template <class... Step> struct parameters<ops::store<Step...>> {
  head_source<Step...> source;
  cache_view cache;

  explicit parameters(const stage_operands& operands) : source(operands, "x"), cache(operands.cache("cache")) {}
};

template <> struct parameters<ops::no_store> {
  explicit parameters(const stage_operands& /*operands*/) {}
};

inline ops::no_store with_any_rope(ops::no_store store) { return store; }

/// All of attention but its queries.
struct attention_core {
  cache_view keys;
  cache_view values;
  float scale;
  int window;
  float softcap;
  input_view sinks;
  output_view y;
  int group;  ///< Query heads for each cached head.
  int value_size;
  float temperature;
  int temperature_span;
  bool sees_ahead;
  bool is_latent;
  bool is_wide;  ///< It has latent or kept rows, or heads of over 256.

  attention_core(const stage_operands& operands, shape queries, bool has_latent_rows, bool sees_whole_text)
      : keys(operands.cache("keys")),
        values(operands.cache(has_latent_rows ? "keys" : "values")),
        scale(operands.number("scale")),
        window(operands.number<int>("window")),
        softcap(operands.number("softcap")),
        sinks(operands.input("sinks", {queries.rows})),
        y(operands.output()),
        group(queries.rows / keys.heads),
        value_size(operands.result().shape.columns),
        temperature(operands.number("temperature")),
        temperature_span(temperature != 0 ? operands.number<int>("temperature_span") : 1),
        sees_ahead(sees_whole_text),
        is_latent(has_latent_rows),
        is_wide(is_latent || keys.head_size > largest_head) {
    require(values.rotation <= widest_value_rotation, "an earlier layer's keys cannot be values in a quantised cache");
    if (scale == 0) scale = 1 / sqrtf(static_cast<float>(queries.columns));
  }

  TGRAPH_HOST_DEVICE float scale_for(const step_row& row) const {
    if (temperature == 0) return scale;
    const int spans = row.positions[0] / temperature_span;
    return scale * (1 + temperature * logf(1.0F + static_cast<float>(spans)));
  }

  TGRAPH_HOST_DEVICE int last_visible(const step_row& row) const { return row.index + (sees_ahead ? row.later : 0); }

  /// The earliest position that the token at `index` sees.
  TGRAPH_HOST_DEVICE int first_visible(int index) const { return window > 0 ? greater(0, index + 1 - window) : 0; }
};

template <class Cache, class Visible, class... Step> struct parameters<ops::attention_of<Cache, Visible, Step...>> {
  head_source<Step...> queries;
  attention_core core;

  explicit parameters(const stage_operands& operands)
      : queries(operands, "queries"), core(operands, queries.shape, Cache::is_latent, Visible::sees_ahead) {}
};

template <class Attention, class KeyStore, class ValueStore>
struct parameters<ops::self_attention<Attention, KeyStore, ValueStore>> : parameters<Attention> {
  parameters<KeyStore> key;
  parameters<ValueStore> value;

  explicit parameters(const stage_operands& operands)
      : parameters<Attention>(operands), key(operands.within("key")), value(operands.within("value")) {}
};

}  // namespace tgraph::detail
