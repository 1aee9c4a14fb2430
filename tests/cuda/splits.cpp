#include "support/cases/splits.hpp"

#include "gpu_options.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("a split llama matches the reference") { splits_match_the_reference(each_lowering()); }
TEST_CASE("an empty rank adds true zeros") { an_empty_rank_adds_true_zeros(each_lowering()); }
TEST_CASE("split experts match the reference") { split_experts_match_the_reference(each_lowering()); }
TEST_CASE("a split hybrid serves batches") { a_split_hybrid_serves_batches(each_lowering()); }
TEST_CASE("a split model samples and drafts") { a_split_model_samples_and_drafts(each_lowering()); }
