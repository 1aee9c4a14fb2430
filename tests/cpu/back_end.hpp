#pragma once

#include <tgraph/runtime/load.hpp>

#include "support/back_end.hpp"

namespace tgraph::testing {

struct cpu_back_end {
  static constexpr const auto& fused_rules = rules::batch;

  // Rounding to 8 bits has a deviation of 0.004, and the limit is six of those.
  static constexpr tolerances limits{.exact_product = 2e-5,
                                     .float_product = 2e-5,
                                     .quantised_product = 0.024,
                                     .gather = 1e-14,  // A multiply-add may or may not be fused.
                                     .attention = 1e-10,
                                     .float_model = 2e-5,
                                     .quantised_model = 2e-3,
                                     .fusion = 1e-7};

  /// Spinning threads crawl on a busy machine. Another test shows that their number changes nothing.
  template <architecture Architecture, const auto& Rules> static model load(const checkpoint& file, options wanted) {
    wanted.threads = 1;
    return cpu::load<Architecture, Rules>(file, wanted);
  }
};

}  // namespace tgraph::testing
