#pragma once

#include <tgraph/models/stock.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/synthetic_llama.hpp"

namespace tgraph::testing {

/// Runs the test once for each.
inline options each_lowering() {
  const lowering how = GENERATE(lowering::kernels, lowering::persistent);
  const model_info usual = describe(synthetic_llama().file).model;
  if (usual.device == "cpu") SKIP("there is no usable GPU");
  if (how == lowering::persistent && usual.lowering != "persistent")
    SKIP("the persistent kernel is not the default on this GPU");
  return {.device = device::cuda, .lowering = how};
}

}  // namespace tgraph::testing
