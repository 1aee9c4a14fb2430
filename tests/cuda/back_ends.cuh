#pragma once

#include <tgraph/models/llama.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/load.cuh>

#include <catch2/catch_template_test_macros.hpp>

#include "support/back_end.hpp"

namespace tgraph::testing {

inline void skip_without_gpu() {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
}

template <lowering How> struct gpu_back_end {
  static constexpr lowering how = How;
  static constexpr const auto& fused_rules = rules::batch;

  // Several tokens meet the weights as halves, and attention's weights are halves: a deviation of up to 2^-11 for each
  // rounding. A format's scale, offset and value are rounded, and the offset is some three times the usual value.
  static constexpr tolerances limits{.exact_product = 6e-3,
                                     .float_product = 3e-3,
                                     .quantised_product = 0.024,
                                     // The persistent kernel keeps a tag in each float's last two bits.
                                     .gather = How == lowering::persistent ? 9 * 0x1p-46 : 1e-14,
                                     .attention = 2e-6,
                                     .float_model = 2e-5,
                                     .quantised_model = 2e-3,
                                     .fusion = 2e-5};

  template <architecture Architecture, const auto& Rules> static model load(const checkpoint& file, options wanted) {
    skip_without_gpu();
    wanted.lowering = How;
    if constexpr (std::same_as<Architecture, models::llama>) {
      return tgraph::load(file, wanted);  // Already compiled.
    } else {
      return gpu::load<Architecture, Rules>(file, wanted);
    }
  }
};

using in_kernels = gpu_back_end<lowering::kernels>;
using in_one_kernel = gpu_back_end<lowering::persistent>;

}  // namespace tgraph::testing

#define GPU_TEST_CASE(name) TEMPLATE_TEST_CASE(name, "", in_kernels, in_one_kernel)
