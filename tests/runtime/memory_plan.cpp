#include <tgraph/models/llama.hpp>
#include <tgraph/plan/memory_plan.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/random_graph.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using detail::memory_plan;

namespace {

/// What the stages do to one buffer.
struct history {
  int buffer = 0;
  std::vector<int> writers;
  std::vector<int> readers;

  int last_use() const { return readers.empty() ? writers.back() : readers.back(); }
};

class planned {
 public:
  planned(detail::bound_model model, std::span<const detail::graph_view> graphs)
      : model_(std::move(model)), stages_(detail::list_stages(model_, graphs)), used_(model_.buffer_sizes.size()) {
    for (int index = 0; index < std::ssize(stages_); ++index) {
      const auto& values = stages_[index].section->values;
      for (const int value : stages_[index].node->inputs)
        if (values[value].buffer != detail::none) used_[values[value].buffer].readers.push_back(index);
      for (const int value : stages_[index].node->outputs)
        if (values[value].buffer != detail::none) used_[values[value].buffer].writers.push_back(index);
    }
    for (int buffer = 0; buffer < std::ssize(used_); ++buffer) used_[buffer].buffer = buffer;
    std::erase_if(used_, [](const history& each) { return each.writers.empty() && each.readers.empty(); });
  }

  memory_plan plan(int tokens, memory_plan::policy policy) const { return {model_, stages_, tokens, policy}; }

  /// With disjoint buffers, this is what lets a persistent kernel's stages wait on their inputs alone.
  void check_single_assignment() const {
    for (const history& each : used_) {
      REQUIRE(each.writers.size() == 1);
      if (!each.readers.empty()) CHECK(each.writers.front() < each.readers.front());
    }
  }

  void check_overlaps(int tokens, memory_plan::policy policy) const {
    const memory_plan memory = plan(tokens, policy);
    const auto begin = [&](const history& each) { return memory.offsets[each.buffer]; };
    const auto end = [&](const history& each) {
      const int count = stages_[each.writers.front()].is_in_head() ? std::min(tokens, detail::most_outputs) : tokens;
      return begin(each) + sizeof(float) * count * memory_plan::token_stride(model_.buffer_sizes[each.buffer]);
    };
    int clashes = 0;
    for (const history& a : used_) {
      if (a.buffer == model_.logits_buffer) continue;
      REQUIRE(begin(a) % 16 == 0);
      REQUIRE(end(a) <= memory.bytes);
      for (const history& b : used_) {
        if (b.buffer <= a.buffer || b.buffer == model_.logits_buffer) continue;
        const bool coexist = a.writers.front() <= b.last_use() && b.writers.front() <= a.last_use();
        clashes += (coexist || policy == memory_plan::never_reuse) && begin(a) < end(b) && begin(b) < end(a);
      }
    }
    CHECK(clashes == 0);
  }

  void check() const {
    check_single_assignment();
    for (const int tokens : {1, 7, 300}) {
      check_overlaps(tokens, memory_plan::reuse);
      check_overlaps(tokens, memory_plan::never_reuse);
    }
  }

 private:
  detail::bound_model model_;
  std::vector<detail::stage> stages_;
  std::vector<history> used_;
};

template <architecture Architecture, const auto& Rules> planned plan_of(const checkpoint& file) {
  return {detail::bind<Architecture>(file, {}), detail::program<Architecture, Rules>::graphs};
}

}  // namespace

TEST_CASE("buffers are written once, before they are read, and never over anything live") {
  const checkpoint llama = synthetic_llama({.width = 37, .feed_forward = 301, .layers = 3}).file;
  plan_of<models::llama<>, rules::unfused>(llama).check();
  plan_of<models::llama<>, rules::batch>(llama).check();
  plan_of<models::llama<>, rules::decode>(llama).check();

  const checkpoint random = random_graph_weights(8, 3, 5);
  plan_of<random_graph<7>, rules::unfused>(random).check();
  plan_of<random_graph<7>, rules::decode>(random).check();
  plan_of<random_graph<8>, rules::decode>(random).check();
}

TEST_CASE("with reuse, the work space does not grow with the layers") {
  const auto bytes = [](int layers, memory_plan::policy policy) {
    return plan_of<models::llama<>, rules::batch>(synthetic_llama({.layers = layers}).file).plan(32, policy).bytes;
  };
  CHECK(bytes(24, memory_plan::reuse) == bytes(6, memory_plan::reuse));
  CHECK(bytes(24, memory_plan::reuse) * 16 < bytes(24, memory_plan::never_reuse));
}
