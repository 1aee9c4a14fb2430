#pragma once

#include <tgraph/split/load.hpp>

#include "entries.hpp"

template <class Architecture> tgraph::detail::entry_points tgraph::detail::cpu_entry_points() {
  using code = program<Architecture, rules::batch>;
  static constexpr const auto& kinds = cpu::detail::kinds_of<typename code::stages>;
  return {[](const checkpoint& file, const options& wanted) { return bind<Architecture>(file, wanted); },
          [](bound_model&& bound, const options& wanted) {
            return cpu::detail::start_executor(std::move(bound), code::graphs, kinds, wanted);
          },
          [](bound_model&& bound, const options& wanted) {
            return cpu::detail::describe_executor(std::move(bound), code::graphs, kinds, wanted);
          }};
}

template <class Architecture> tgraph::detail::split_entry_points tgraph::detail::cpu_split_entry_points() {
  return {cpu::load_split<Architecture>, cpu::describe_split<Architecture>};
}
