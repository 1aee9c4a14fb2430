#pragma once

#include <tgraph/cpu/load.hpp>

#include "entries.hpp"

template <class Architecture> tgraph::detail::entry_points tgraph::detail::cpu_entry_points() {
  return {cpu::load<Architecture>, cpu::describe<Architecture>};
}
