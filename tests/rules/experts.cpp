#include <tgraph/models/gpt_oss.hpp>
#include <tgraph/models/qwen35.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/plans.hpp"

using namespace tgraph;
using ops::expert_sum, ops::gated_experts, ops::matmul, ops::normed_experts, ops::routed_experts, ops::then;
using testing::fuses_to, testing::is_left_alone;

namespace {

template <rule... Rule> constexpr auto only = rule_set<Rule...>;

constexpr tensor norm(builder& g, tensor x) { return rms_norm(x, g.vector("gain"), g.number("epsilon")); }
constexpr tensor product(builder& g, const char* name, tensor x) {
  return expert_matmul(g.experts(name), g.vector("chosen"), x);
}

constexpr tensor gate(builder& g, tensor x) { return silu(product(g, "gate", x)) * product(g, "up", x); }
constexpr tensor gate_of_two_inputs(builder& g, tensor x) {
  return silu(product(g, "gate", x)) * product(g, "up", relu(x));
}
constexpr tensor gate_of_two_choices(builder& g, tensor x) {
  return silu(product(g, "gate", x)) * expert_matmul(g.experts("up"), g.vector("others"), x);
}

using unit = models::gpt_oss::clamped_swiglu;
template <bool HasOneInput> constexpr tensor gated_by_unit(builder& g, tensor x) {
  return function<unit>{}(product(g, "gate", x), product(g, "up", HasOneInput ? x : relu(x)));
}

constexpr tensor sum(builder& g, tensor x) { return weighted_sum(g.vector("weights"), product(g, "down", x)); }
constexpr tensor product_as_weights(builder& g, tensor x) { return weighted_sum(product(g, "down", x), x); }
constexpr tensor sum_with_second_reader(builder& g, tensor x) {
  const tensor each = product(g, "down", x);
  return concat(weighted_sum(g.vector("weights"), each), merge(each));
}

constexpr tensor residual(builder& g, tensor x) { return x + sum(g, x); }
constexpr tensor sum_used_twice(builder& g, tensor x) {
  const tensor total = sum(g, x);
  return total * total;
}

constexpr tensor normed_input(builder& g, tensor x) { return product(g, "up", norm(g, x)); }
constexpr tensor normed_choices(builder& g, tensor x) { return expert_matmul(g.experts("up"), norm(g, x), x); }
constexpr tensor shared_norm(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return concat(product(g, "up", h), h);
}

constexpr tensor routed(builder& g, tensor x) { return expert_matmul(g.experts("up"), route(x, g.literal(2))[0], x); }
constexpr tensor scored(builder& g, tensor x) {
  return expert_matmul(g.experts("up"), route(x, g.literal(2), {.score = g.literal(2)})[0], x);
}
constexpr tensor weights_as_choices(builder& g, tensor x) {
  return expert_matmul(g.experts("up"), route(x, g.literal(2))[1], x);
}
/// The input needs the routing first.
constexpr tensor routing_in_cycle(builder& g, tensor x) {
  const auto [chosen, weights] = route(x, g.literal(2));
  return expert_matmul(g.experts("up"), chosen, concat(x, weights));
}

constexpr tensor mixture(builder& g, tensor x) { return x + models::qwen3moe::consult_experts(g, norm(g, x)); }
constexpr tensor with_shared_expert(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return x + models::qwen35moe::shared_expert(g, h) + models::qwen3moe::consult_experts(g, h);
}

}  // namespace

TEST_CASE("expert_gate_up joins two products of one input and one choice") {
  STATIC_CHECK(fuses_to<gate, only<rules::expert_gate_up>, gated_experts<ops::silu>>);
  STATIC_CHECK(is_left_alone<gate_of_two_inputs, only<rules::expert_gate_up>>);
  STATIC_CHECK(is_left_alone<gate_of_two_choices, only<rules::expert_gate_up>>);
}

TEST_CASE("expert_gated_unit joins two products of one input") {
  STATIC_CHECK(fuses_to<gated_by_unit<true>, only<rules::expert_gated_unit>, ops::unit_experts<unit>>);
  STATIC_CHECK(is_left_alone<gated_by_unit<false>, only<rules::expert_gated_unit>>);
}

TEST_CASE("expert_sum takes products that nothing else reads") {
  STATIC_CHECK(fuses_to<sum, only<rules::expert_sum>, expert_sum<matmul>>);
  STATIC_CHECK(is_left_alone<product_as_weights, only<rules::expert_sum>>);
  STATIC_CHECK(is_left_alone<sum_with_second_reader, only<rules::expert_sum>>);
}

TEST_CASE("expert_epilogue follows only a sum with one reader") {
  STATIC_CHECK(fuses_to<residual, only<rules::expert_sum, rules::expert_epilogue>, expert_sum<then<matmul, ops::add>>>);
  STATIC_CHECK(
      fuses_to<sum_used_twice, only<rules::expert_sum, rules::expert_epilogue>, expert_sum<matmul>, ops::multiply>);
  STATIC_CHECK(is_left_alone<gate, only<rules::expert_epilogue>>);
}

TEST_CASE("experts take in the norm of their input, and leave it to its other readers") {
  using normed = normed_experts<ops::expert_matmul>;
  STATIC_CHECK(fuses_to<normed_input, only<rules::norm_into_experts>, normed>);
  STATIC_CHECK(is_left_alone<normed_choices, only<rules::norm_into_experts>>);
  STATIC_CHECK(is_left_alone<shared_norm, only<rules::norm_into_experts>>);
  STATIC_CHECK(fuses_to<shared_norm, only<rules::shared_norm_into_experts>, ops::rms_norm, normed, ops::concat>);
  STATIC_CHECK(is_left_alone<normed_input, only<rules::shared_norm_into_experts>>);
}

TEST_CASE("experts make their own choices, unless their input depends on them") {
  STATIC_CHECK(fuses_to<routed, only<rules::route_into_experts>, routed_experts<ops::expert_matmul>>);
  STATIC_CHECK(
      fuses_to<scored, only<rules::route_into_experts>, routed_experts<ops::expert_matmul, ops::scored_route>>);
  STATIC_CHECK(is_left_alone<weights_as_choices, only<rules::route_into_experts>>);
  STATIC_CHECK(is_left_alone<routing_in_cycle, only<rules::route_into_experts>>);
}

TEST_CASE("a mixture of experts is three stages, and a shared expert adds one") {
  using inner = routed_experts<normed_experts<gated_experts<ops::silu>>>;
  using outer = expert_sum<then<matmul, ops::add>>;
  STATIC_CHECK(fuses_to<mixture, rules::decode, ops::normed<matmul>, inner, outer>);
  STATIC_CHECK(fuses_to<with_shared_expert, rules::decode,
                        ops::normed<ops::together<ops::gated<ops::silu>, then<matmul, ops::sigmoid>, matmul>>,
                        then<matmul, ops::chain<ops::add, 0, ops::multiply>>, inner, outer>);
}
