#include "support/cases/splits.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

options on_gpu() {
  if (describe(synthetic_llama().file).model.device == "cpu") SKIP("there is no usable GPU");
  return {.device = device::cuda, .lowering = lowering::kernels};
}

}  // namespace

TEST_CASE("a split llama matches the reference") { splits_match_the_reference(on_gpu()); }
TEST_CASE("an empty rank adds true zeros") { an_empty_rank_adds_true_zeros(on_gpu()); }
TEST_CASE("split experts match the reference") { split_experts_match_the_reference(on_gpu()); }
TEST_CASE("a split hybrid serves batches") { a_split_hybrid_serves_batches(on_gpu()); }
TEST_CASE("a split model samples and drafts") { a_split_model_samples_and_drafts(on_gpu()); }
