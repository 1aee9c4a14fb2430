#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/attention.hpp>

namespace tgraph::rules {

/// Attention stores its token's key and value itself. Only for steps in which no token attends to another.
struct stores_into_attention {
  using from = patterns::after_writes<ops::any_attention, patterns::on<ops::any_store>>;
  template <class Attention, class KeyStore, class ValueStore>
  static auto to(Attention, KeyStore, ValueStore) -> ops::self_attention<Attention, KeyStore, ValueStore>;
};

}  // namespace tgraph::rules
