#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/matmul.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <string_view>

#include "support/plans.hpp"

using namespace tgraph;
using detail::traced;
using testing::runs;

namespace {

/// The same ops, ids and names. Only the source lines may differ.
template <auto First, auto Second> constexpr bool are_identical() {
  const auto& first = traced<First>::wires;
  const auto& second = traced<Second>::wires;
  const auto same_ids = [](const auto& a, const auto& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); };
  const auto same_node = [&](const detail::node& a, const detail::node& b) {
    return same_ids(a.inputs, b.inputs) && same_ids(a.outputs, b.outputs);
  };
  const auto same_slot = [](const detail::slot& a, const detail::slot& b) {
    return a.role == b.role && std::string_view(a.name) == b.name && a.producer == b.producer && a.uses == b.uses;
  };
  return std::is_same_v<typename traced<First>::ops, typename traced<Second>::ops> &&
         std::equal(first.nodes.begin(), first.nodes.end(), second.nodes.begin(), second.nodes.end(), same_node) &&
         std::equal(first.slots.begin(), first.slots.end(), second.slots.begin(), second.slots.end(), same_slot);
}

constexpr tensor in_one_expression(builder& g, tensor x) { return silu(g.matrix("a") * x) - g.matrix("b") * x; }

constexpr tensor left_first(builder& g, tensor x) {
  const tensor left = silu(g.matrix("a") * x);
  const tensor right = g.matrix("b") * x;
  return left - right;
}

constexpr tensor right_first(builder& g, tensor x) {
  const tensor right = g.matrix("b") * x;
  const tensor left = silu(g.matrix("a") * x);
  return left - right;
}

constexpr tensor with_waste(builder& g, tensor x) {
  static_cast<void>(relu(g.matrix("unused") * x));
  return left_first(g, x);
}

constexpr tensor with_names_swapped(builder& g, tensor x) { return silu(g.matrix("b") * x) - g.matrix("a") * x; }

template <bool KeysFirst> constexpr tensor attends(builder& g, tensor x) {
  if (KeysFirst) store(g.cache("keys"), silu(x));
  store(g.cache("values"), relu(x));
  if (!KeysFirst) store(g.cache("keys"), silu(x));
  return attention(gelu(x), g.cache("keys"), g.cache("values"));
}

template <bool InOrder> constexpr tensor only_writes(builder& g, tensor x) {
  if (InOrder) store(g.cache("a"), silu(x));
  store(g.cache("b"), relu(x));
  if (!InOrder) store(g.cache("a"), silu(x));
  return gelu(x);
}

/// Depth first from the output, the second read would come first.
constexpr tensor rewrites_cache(builder& g, tensor x) {
  const auto cells = g.cache("cells");
  store(cells, silu(x));
  const tensor early = attention(x, cells, cells);
  store(cells, relu(x));
  return attention(gelu(x), cells, cells) - early;
}

constexpr tensor identity(builder& /*g*/, tensor x) { return x; }
constexpr tensor views(builder& g, tensor x) { return merge(silu(heads(x, g.number("size")))); }

constexpr tensor repeats_names(builder& g, tensor x) {
  return (g.matrix("w") * (g.matrix("w") * x) + g.vector("w")) * 2.0 * 2.0 * 3.0;
}

template <auto Function> constexpr int count_of(detail::role role) {
  int count = 0;
  for (const detail::slot& each : traced<Function>::wires.slots) count += each.role == role;
  return count;
}

using stored = ops::store<>;
using attend = ops::attention<>;

}  // namespace

TEST_CASE("a graph does not depend on the order in which it was built") {
  STATIC_CHECK(runs<traced<left_first>, ops::matmul, ops::silu, ops::matmul, ops::subtract>);
  STATIC_CHECK(are_identical<left_first, right_first>());
  STATIC_CHECK(are_identical<left_first, in_one_expression>());
  STATIC_CHECK(are_identical<attends<true>, attends<false>>());
  STATIC_CHECK(are_identical<only_writes<true>, only_writes<false>>());
  STATIC_CHECK_FALSE(are_identical<left_first, with_names_swapped>());
}

TEST_CASE("what nothing uses is dropped, unless it writes a cache") {
  STATIC_CHECK(are_identical<left_first, with_waste>());
  STATIC_CHECK(runs<traced<only_writes<false>>, ops::gelu, ops::silu, stored, ops::relu, stored>);
}

TEST_CASE("accesses to one cache keep their order") {
  STATIC_CHECK(
      runs<traced<rewrites_cache>, ops::gelu, ops::silu, stored, ops::relu, attend, stored, attend, ops::subtract>);
}

TEST_CASE("views are not stages") {
  STATIC_CHECK(runs<traced<identity>>);
  STATIC_CHECK(runs<traced<views>, ops::silu>);
}

TEST_CASE("the same name gives the same value") {
  STATIC_CHECK(count_of<repeats_names>(detail::role::matrix) == 1);
  STATIC_CHECK(count_of<repeats_names>(detail::role::vector) == 1);
  STATIC_CHECK(count_of<repeats_names>(detail::role::number) == 2);
}
