#include "support/cases/drafters.hpp"

#include "gpu_options.hpp"
#include "support/cases/splits.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("each drafter leaves greedy text as it is") { each_drafter_leaves_greedy_text(each_lowering(), 0.01F); }
TEST_CASE("each drafter of a split model leaves greedy text as it is") {
  each_drafter_leaves_greedy_text(split_into(each_lowering(), {2, 1}), 0.01F);
}
TEST_CASE("drafters of blocks follow their trunks through new turns and edits") {
  block_drafters_follow_their_trunks(each_lowering());
}
TEST_CASE("a model agrees with its own drafts") { a_model_agrees_with_its_own_drafts(each_lowering()); }
