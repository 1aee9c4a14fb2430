#pragma once

#include <tgraph/models/compile.hpp>

#include "stock_list.hpp"

template <class Architecture> tgraph::detail::architecture_code tgraph::detail::stock_host_code() {
  return host_code<Architecture, rules::batch, true>();
}
