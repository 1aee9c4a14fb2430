#include "support/cases/offload.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// The CPU stands in for the GPU as well.
catalog with_pretended_gpu() {
  catalog known = stock_architectures();
  for (compiled_architecture& each : known)
    for (detail::architecture_code* code : {&each.code, &each.drafter}) {
      code->on_gpu = code->on_cpu;
      code->on_gpu.is_available = [] { return true; };
    }
  return known;
}

const options on_pretended_gpu{.device = device::cuda, .threads = 1};

}  // namespace

TEST_CASE("a divided llama matches the reference") {
  divided_llama_matches_the_reference(with_pretended_gpu(), on_pretended_gpu);
}
TEST_CASE("a budget takes all the layers that fit") {
  a_budget_takes_all_the_layers_that_fit(with_pretended_gpu(), on_pretended_gpu);
}
TEST_CASE("a divided model saves and drafts") {
  a_divided_model_saves_and_drafts(with_pretended_gpu(), on_pretended_gpu);
}
