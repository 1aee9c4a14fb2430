#include "support/cases/sparse_attention.hpp"

#include "back_end.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("sparse attention sees the best blocks") { sparse::attends_to_the_best_blocks<cpu_back_end>(); }

TEST_CASE("sparse attention and its indexer give the same with their norms and ropes absorbed") {
  using turning = sparse::indexed_attention<true>;
  const checkpoint file = sparse::make_file(5);
  const std::vector<token> tokens = random_tokens(150, sparse::vocabulary);
  sequence fused = load_fused<cpu_back_end, turning>(file, sized(150)).start();
  sequence unfused = cpu_back_end::load<turning, rules::unfused>(file, sized(150)).start();
  const observed expected = feed_in_chunks(unfused, tokens, {1, 3, 20});
  for (const auto& [index, got] : feed_in_chunks(fused, tokens, {1, 3, 20}))
    CHECK(nmse(got, expected.at(index)) <= cpu_back_end::limits.fusion);
}
