#include <tgraph/models/llama.hpp>
#include <tgraph/plan/operands.hpp>
#include <tgraph/plan/program.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>
#include <map>
#include <vector>

#include "support/errors.hpp"
#include "support/random_graph.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using detail::memory_reuse;

namespace {

/// What the stages do to one activation.
struct history {
  std::size_t begin = 0;
  std::size_t end = 0;
  int writer = 0;
  int last_use = 0;
};

/// It also checks what lets a persistent kernel's stages wait on their inputs alone: each is written once, and earlier.
std::map<int, history> histories_of(const detail::plan& plan) {
  std::map<int, history> all;
  for (int index = 0; index < std::ssize(plan.stages); ++index) {
    const detail::stage& stage = plan.stages[index];
    for (const detail::stage_operand& input : stage.operands) {
      if (!input.is_activation()) continue;
      REQUIRE(all.contains(input.activation));
      CHECK(input.data.offset == all[input.activation].begin);
      all[input.activation].last_use = index;
    }
    for (const detail::stage_operand& result : stage.results) {
      if (!result.is_activation()) continue;
      REQUIRE(result.token_stride >= result.shape.size());
      const std::size_t end = result.data.offset + sizeof(float) * stage.most_tokens * result.token_stride;
      REQUIRE(all.try_emplace(result.activation, history{result.data.offset, end, index, index}).second);
    }
  }
  return all;
}

void check_overlaps(const detail::plan& plan, memory_reuse reuse) {
  const std::map<int, history> all = histories_of(plan);
  int clashes = 0;
  for (const auto& [first, a] : all) {
    REQUIRE(a.begin % 16 == 0);
    REQUIRE(a.end <= plan.activation_bytes);
    for (const auto& [second, b] : all) {
      const bool coexist = a.writer <= b.last_use && b.writer <= a.last_use;
      clashes += first < second && (coexist || reuse == memory_reuse::never) && a.begin < b.end && b.begin < a.end;
    }
  }
  CHECK(clashes == 0);
}

template <architecture Architecture, const auto& Rules>
detail::plan plan_of(const checkpoint& file, int tokens, memory_reuse reuse) {
  return make_plan(detail::bind<Architecture>(file, {}), detail::program<Architecture, Rules>::graphs, tokens, reuse);
}

template <architecture Architecture, const auto& Rules> void check_plans(const checkpoint& file) {
  for (const int tokens : {1, 7, 300})
    for (const memory_reuse reuse : {memory_reuse::allowed, memory_reuse::never})
      check_overlaps(plan_of<Architecture, Rules>(file, tokens, reuse), reuse);
}

}  // namespace

TEST_CASE("activations are written once, before they are read, and never over anything live") {
  const checkpoint llama = synthetic_llama({.width = 37, .feed_forward = 301, .layers = 3}).file;
  check_plans<models::llama, rules::unfused>(llama);
  check_plans<models::llama, rules::batch>(llama);
  check_plans<models::llama, rules::decode>(llama);

  const checkpoint random = random_graph_weights(8, 3, 5);
  check_plans<random_graph<7>, rules::unfused>(random);
  check_plans<random_graph<7>, rules::decode>(random);
  check_plans<random_graph<8>, rules::decode>(random);
}

TEST_CASE("with reuse, the work space does not grow with the layers") {
  const auto bytes = [](int layers, memory_reuse reuse) {
    return plan_of<models::llama, rules::batch>(synthetic_llama({.layers = layers}).file, 32, reuse).activation_bytes;
  };
  CHECK(bytes(24, memory_reuse::allowed) == bytes(6, memory_reuse::allowed));
  CHECK(bytes(24, memory_reuse::allowed) * 16 < bytes(24, memory_reuse::never));
}

TEST_CASE("a fused stage finds each part's operands by name") {
  const detail::bound_model model = detail::bind<models::llama>(synthetic_llama().file, {});
  const detail::plan plan =
      make_plan(model, detail::program<models::llama, rules::decode>::graphs, 1, memory_reuse::never);
  detail::buffer_table buffers(model);
  buffers.place(detail::activations_buffer, 1 << 20);
  const detail::stage_operands projections(plan.stages[1], buffers, nullptr);
  const detail::stage_operands attention(plan.stages[2], buffers, nullptr);
  const auto product_with = [&](const char* matrix) -> const float* {
    for (int i = 0; i < 3; ++i)
      if (projections[{"matrix", i}].name.find(matrix) != std::string::npos) return projections.output({"y", i}).data;
    return nullptr;
  };

  CHECK(attention.input("queries").data == product_with("attn_q"));
  CHECK(attention.within("key").input("x").data == product_with("attn_k"));
  CHECK(attention.within("value").input("x").data == product_with("attn_v"));
  CHECK(attention.within("value").cache("cache").data == attention.cache("values").data);
  CHECK(projections.number("epsilon") == 0.05F);
  check_error([&] { attention.within("value").angles("angles"); }, {"self_attention", "angles"});
}
