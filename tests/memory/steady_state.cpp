#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/heap.ipp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_nextn.hpp"

using tgraph::testing::heap::allocations;

TEST_CASE("nothing is allocated after loading") {
  using namespace tgraph;
  const checkpoint file = testing::synthetic_llama({.formats = {format_id::q4_0, format_id::f16}}).file;
  const std::vector<token> tokens = testing::random_tokens(150, 101);
  int rows_seen = 0;
  const logits_callback count_row = [&](int /*position*/, std::span<const float> /*logits*/) { ++rows_seen; };

  const long before_loading = allocations;
  model loaded = load(file, {.device = device::cpu, .batch = 100, .sequences = 2, .threads = 2});
  const long after_loading = allocations;
  for (int round = 0; round < 2; ++round) {
    sequence first = loaded.start();
    sequence second = loaded.start();
    first.feed(tokens);
    for (const token id : tokens) second.feed(id);
    first.truncate(20);
    first.feed(tokens, count_row);
  }
  const long after_steps = allocations;
  CHECK(after_loading > before_loading);
  CHECK(after_steps == after_loading);
  CHECK(rows_seen == 300);
}

TEST_CASE("generating allocates nothing after its first steps") {
  using namespace tgraph;
  const draft kind = GENERATE(draft::none, draft::mtp, draft::lookup);
  model loaded = load(testing::synthetic_nextn().file, {.device = device::cpu, .threads = 1, .draft = kind});
  const bool adapts = GENERATE(false, true);
  const int first_steps = adapts ? 5 : 2;  // It times three steps without drafts first.
  token_generator generator(loaded, {.sampling = {.temperature = 1}, .max_tokens = 100, .adapts_drafts = adapts});
  int seen = 0;
  long early = 0;
  generator.complete(testing::random_tokens(30, 4), [&](token /*id*/) {
    if (++seen == first_steps) early = allocations;
    return allocations == early || seen < first_steps;
  });
  CHECK(seen == 100);
}
