#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/attention.hpp>

namespace tgraph::rules {

/// Attention stores its token's key and value itself. In a short step on a GPU, a token that attends to another
/// of its step works that one's key and value out again.
struct stores_into_attention {
  using from = patterns::after_writes<ops::any_attention, patterns::on<ops::any_store>>;
  template <class Attention, class KeyStore, class ValueStore>
  static auto to(Attention, KeyStore, ValueStore) -> ops::self_attention<Attention, KeyStore, ValueStore>;
  template <class Attention, class RowStore>
  static auto to(Attention, RowStore) -> ops::self_attention<Attention, RowStore, ops::no_store>;
};

}  // namespace tgraph::rules
