#include <tgraph/cuda/executor/offload/hot_experts.hpp>

#include <catch2/catch_test_macros.hpp>
#include <concepts>
#include <set>
#include <vector>

#include "support/random.hpp"

using namespace tgraph::gpu::detail;
using tgraph::testing::random_numbers;

namespace {

/// Half of a layer's 128 experts have slots, and each step chooses eight.
struct cached_layer {
  hot_experts hot{128, 64};
  int misses = 0;
  int arrivals = 0;

  void run(int steps, std::invocable auto choose) {
    misses = arrivals = 0;
    for (int done = 0; done < steps; done += 4) {
      std::vector<cache_entry> entries(128);
      for (int choice = 0; choice < 4 * 8; ++choice) {
        const int expert = choose();
        ++entries[expert].uses;
        misses += hot.slot_of(expert) == cache_entry::no_slot ? 1 : 0;
      }
      hot.count(entries, 4);
      while (hot.replace()) ++arrivals;
    }
    std::multiset<int> slots;
    for (int expert = 0; expert < 128; ++expert) slots.insert(hot.slot_of(expert));
    for (int slot = 0; slot < 64; ++slot) CHECK(slots.count(slot) == 1);
  }
};

}  // namespace

TEST_CASE("the cache of experts follows a change of topic") {
  random_numbers random(1);
  cached_layer layer;
  for (const int first : {70, 10, 88}) {
    const auto choose = [&] { return first + random.below(40); };
    layer.run(300, choose);
    layer.run(100, choose);
    CHECK(layer.misses == 0);
    CHECK(layer.arrivals == 0);
  }
}

TEST_CASE("even routing hardly moves the cached experts") {
  random_numbers random(2);
  cached_layer layer;
  layer.run(2000, [&] { return random.below(128); });
  CHECK(10 * layer.arrivals < layer.misses);
}
