#pragma once

#include <tgraph/ops/attention.hpp>
#include <tgraph/plan/stages/head_steps.hpp>

namespace tgraph::detail {

template <class... Step> struct parameters<ops::store<Step...>> {
  head_source<Step...> source;
  cache_view cache;

  explicit parameters(const stage_operands& operands) : source(operands, "x"), cache(operands.cache("cache")) {}
};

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

  attention_core(const stage_operands& operands, shape queries)
      : keys(operands.cache("keys")),
        values(operands.cache("values")),
        scale(operands.number("scale")),
        window(operands.number<int>("window")),
        softcap(operands.number("softcap")),
        sinks(operands.input("sinks", {queries.rows})),
        y(operands.output()),
        group(queries.rows / keys.heads) {
    if (scale == 0) scale = 1 / sqrtf(static_cast<float>(queries.columns));
  }

  /// The earliest position that the token at `index` sees.
  TGRAPH_HOST_DEVICE int first_visible(int index) const { return window > 0 ? greater(0, index + 1 - window) : 0; }
};

template <class... Step> struct parameters<ops::attention<Step...>> {
  head_source<Step...> queries;
  attention_core core;

  explicit parameters(const stage_operands& operands) : queries(operands, "queries"), core(operands, queries.shape) {}
};

template <class Attention, class KeyStore, class ValueStore>
struct parameters<ops::self_attention<Attention, KeyStore, ValueStore>> : parameters<Attention> {
  parameters<KeyStore> key;
  parameters<ValueStore> value;

  explicit parameters(const stage_operands& operands)
      : parameters<Attention>(operands), key(operands.within("key")), value(operands.within("value")) {}
};

}  // namespace tgraph::detail
