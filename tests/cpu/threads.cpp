#include <tgraph/models/llama.hpp>
#include <tgraph/tgraph.hpp>

#include <catch2/catch_test_macros.hpp>
#include <future>

#include "support/logits.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("threads each run a model of one checkpoint") {
  const checkpoint file = synthetic_llama().file;
  const auto run = [&] {
    sequence text = cpu::load<models::llama>(file, {.threads = 2}).start();
    return feed_in_chunks(text, random_tokens(40, 101), {12, 1});
  };
  std::future<observed> others[] = {std::async(std::launch::async, run), std::async(std::launch::async, run)};
  const observed own = run();
  for (std::future<observed>& each : others) CHECK(each.get() == own);
}
