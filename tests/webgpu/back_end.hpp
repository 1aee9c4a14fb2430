#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/load_webgpu.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/back_end.hpp"
#include "webgpu/adapter.hpp"

namespace tgraph::testing {

inline options on_webgpu() try {
  webgpu::detail::find_adapter();
  return {.device = device::webgpu};
} catch (const error& absence) {
  SKIP(absence.what());
  throw;
}

/// For the cases that load so many models that a software driver would take minutes to compile them.
inline void skip_without_real_gpu() {
  if (!webgpu::is_available()) SKIP("WebGPU has no real GPU");
}

struct webgpu_back_end {
  static constexpr const auto& fused_rules = rules::batch;

  // The CPU's, but that WGSL's exponential and division may be some ulps off.
  static constexpr tolerances limits{.exact_product = 2e-5,
                                     .float_product = 2e-5,
                                     .quantised_product = 0.024,
                                     .gather = 1e-13,
                                     .attention = 1e-10,
                                     .float_model = 2e-5,
                                     .quantised_model = 2e-3,
                                     .fusion = 1e-7};

  template <architecture Architecture, const auto& Rules>
  static model load(const checkpoint& file, const options& wanted) {
    on_webgpu();
    return webgpu::load<Architecture, Rules>(file, wanted);
  }
};

}  // namespace tgraph::testing
