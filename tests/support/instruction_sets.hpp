#pragma once

#include <tgraph/cpu/vectors/instruction_set.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

namespace tgraph::testing {

/// Runs the test once for each that this processor has.
inline cpu::detail::instruction_set each_instruction_set() {
  const int best = static_cast<int>(cpu::detail::best_instruction_set());
  return static_cast<cpu::detail::instruction_set>(GENERATE_COPY(range(0, best + 1)));
}

}  // namespace tgraph::testing
