#include <tgraph/models/gemma3.hpp>
#include <tgraph/models/loading/compile.hpp>

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "support/synthetic_families.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Layer 0's stages in a persistent step, with each prologue in brackets.
template <architecture Architecture> std::string persistent_layer(const checkpoint& file) {
  using namespace gpu::detail;
  const bound_model model = bind<Architecture>(file, {});
  const device_limits gpu = limits_of_target("sm_90");
  const step_plan planned(
      model, recorded<decode_program<Architecture, rules::batch>, program<Architecture, rules::batch>>.decode, gpu, 1,
      lowering::persistent);
  std::string names;
  for (std::size_t i = 0; i < planned.stages.size(); ++i)
    if (planned.stages[i].section == "layer 0")
      names += planned.needs[i].is_prologue ? "(norm) " : concatenate(planned.stages[i].name, " ");
  return names;
}

}  // namespace

TEST_CASE("a post-norm is the prologue of the next projection, if a block can hold its row") {
  CHECK(persistent_layer<models::gemma3>(families::gemma3(3840)) ==
        "normed_matmul self_attention matmul (norm) normed_matmul matmul (norm) ");
  for (const int width : {4100, 66})
    CHECK(persistent_layer<models::gemma3>(families::gemma3(width)).find("(norm)") == std::string::npos);
}
