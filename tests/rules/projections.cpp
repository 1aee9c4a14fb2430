#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/plans.hpp"

using namespace tgraph;
using ops::add, ops::chain, ops::gated, ops::matmul, ops::multiply, ops::normed, ops::subtract, ops::then,
    ops::together;
using testing::fuses_to, testing::is_left_alone;

namespace {

template <rule Rule> constexpr auto only = rule_set<Rule>;

constexpr tensor norm(builder& g, tensor x) { return rms_norm(x, g.vector("gain"), g.number("epsilon")); }

/// Makes `shown` the output, while `hidden` is still computed.
constexpr tensor keeping(builder& g, tensor hidden, tensor shown) {
  store(g.cache("kept"), hidden);
  return shown;
}

constexpr tensor gate(builder& g, tensor x) { return silu(g.matrix("gate") * x) * (g.matrix("up") * x); }
constexpr tensor gate_on_right(builder& g, tensor x) { return (g.matrix("up") * x) * gelu(g.matrix("gate") * x); }
constexpr tensor gate_of_two_inputs(builder& g, tensor x) {
  return silu(g.matrix("gate") * x) * (g.matrix("up") * relu(x));
}
constexpr tensor gate_of_one_product(builder& g, tensor x) {
  const tensor product = g.matrix("gate") * x;
  return silu(product) * product;
}
constexpr tensor gate_with_second_reader(builder& g, tensor x) {
  const tensor up = g.matrix("up") * x;
  return silu(g.matrix("gate") * x) * up + up;
}
constexpr tensor gate_that_is_output(builder& g, tensor x) {
  const tensor opening = silu(g.matrix("gate") * x);
  return keeping(g, opening * (g.matrix("up") * x), opening);
}

struct scaled_product : gated_unit {
  static constexpr const char* name = "scaled_product";
  using signature = tensor(tensor gate, tensor up, number scale);
  static float apply(float gate, float up, float scale) { return gate * up * scale; }
};

template <bool SharesInput> constexpr tensor own_unit(builder& g, tensor x) {
  return function<scaled_product>{}(g.matrix("gate") * x, g.matrix("up") * (SharesInput ? x : relu(x)),
                                    g.number("scale"));
}

constexpr tensor bare_gate(builder& g, tensor x) { return (g.matrix("gate") * x) * (g.matrix("up") * x); }
constexpr tensor bare_gate_of_two_inputs(builder& g, tensor x) {
  return (g.matrix("gate") * x) * (g.matrix("up") * relu(x));
}

constexpr tensor three_steps(builder& /*g*/, tensor x) { return x - silu(x * 2.0); }
constexpr tensor commuted_step(builder& /*g*/, tensor x) { return x + silu(x); }
constexpr tensor forked_steps(builder& /*g*/, tensor x) {
  const tensor shared = silu(x);
  return shared * shared;
}
constexpr tensor step_that_is_output(builder& g, tensor x) {
  const tensor shown = silu(x);
  return keeping(g, relu(shown), shown);
}
constexpr tensor steps_across_view(builder& g, tensor x) { return relu(heads(silu(x), g.number("size"))); }

/// Each addition brings one more operand.
constexpr tensor long_sum(builder& /*g*/, tensor x) {
  tensor sum = x;
  for (int i = 0; i < detail::most_operands + 2; ++i) sum = sum + x;
  return sum;
}

constexpr tensor residual(builder& g, tensor x) { return x + g.matrix("w") * x; }
constexpr tensor subtracted(builder& g, tensor x) { return x - g.matrix("w") * x; }
constexpr tensor product_with_second_reader(builder& g, tensor x) {
  const tensor product = g.matrix("w") * x;
  return silu(product) + product;
}
constexpr tensor product_that_is_output(builder& g, tensor x) {
  const tensor product = g.matrix("w") * x;
  return keeping(g, silu(product), product);
}

constexpr tensor three_products(builder& g, tensor x) {
  return g.matrix("a") * x + g.matrix("b") * x + g.matrix("c") * x;
}
constexpr tensor products_in_series(builder& g, tensor x) { return g.matrix("b") * (g.matrix("a") * x); }
constexpr tensor products_of_two_inputs(builder& g, tensor x) { return g.matrix("a") * x + g.matrix("b") * silu(x); }
/// The second product's epilogue needs the first.
constexpr tensor sibling_as_residual(builder& g, tensor x) { return g.matrix("a") * x + g.matrix("b") * x; }
/// Likewise, but by way of another stage.
constexpr tensor sibling_in_cycle(builder& g, tensor x) { return norm(g, g.matrix("a") * x) + g.matrix("b") * x; }

constexpr tensor normed_product(builder& g, tensor x) { return g.matrix("w") * norm(g, x); }
constexpr tensor twice_normed_product(builder& g, tensor x) { return g.matrix("w") * norm(g, norm(g, x)); }
constexpr tensor norm_with_second_reader(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return h + g.matrix("w") * h;
}
constexpr tensor norm_that_is_output(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return keeping(g, g.matrix("w") * h, h);
}
constexpr tensor norm_of_heads(builder& g, tensor x) {
  return g.matrix("w") * merge(norm(g, heads(x, g.number("size"))));
}
constexpr tensor norm_as_residual(builder& g, tensor x) { return g.matrix("w") * x + norm(g, x); }

constexpr tensor post_norm(builder& g, tensor x) { return x - norm(g, x); }
constexpr tensor norms_in_series(builder& g, tensor x) { return norm(g, norm(g, x) - norm(g, relu(x))); }
constexpr tensor norm_of_shared_norm(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return keeping(g, h, norm(g, h));
}
constexpr tensor post_norm_that_is_output(builder& g, tensor x) {
  const tensor h = norm(g, x);
  return keeping(g, x + h, h);
}

}  // namespace

TEST_CASE("gate_up joins two products of one input") {
  STATIC_CHECK(fuses_to<gate, only<rules::gate_up>, gated<ops::silu>>);
  STATIC_CHECK(fuses_to<gate_on_right, only<rules::gate_up>, gated<ops::gelu>>);
  STATIC_CHECK(is_left_alone<gate_of_two_inputs, only<rules::gate_up>>);
  STATIC_CHECK(is_left_alone<gate_of_one_product, only<rules::gate_up>>);
  STATIC_CHECK(is_left_alone<gate_with_second_reader, only<rules::gate_up>>);
  STATIC_CHECK(is_left_alone<gate_that_is_output, only<rules::gate_up>>);
}

TEST_CASE("product_of_matmuls joins two products of one input") {
  STATIC_CHECK(fuses_to<bare_gate, only<rules::product_of_matmuls>, gated<detail::identity>>);
  STATIC_CHECK(is_left_alone<bare_gate_of_two_inputs, only<rules::product_of_matmuls>>);
}

TEST_CASE("gated_unit_of_matmuls joins a unit with two products of one input") {
  STATIC_CHECK(fuses_to<own_unit<true>, only<rules::gated_unit_of_matmuls>, ops::both<scaled_product>>);
  STATIC_CHECK(is_left_alone<own_unit<false>, only<rules::gated_unit_of_matmuls>>);
}

TEST_CASE("norm_epilogue absorbs the only reader of a norm") {
  STATIC_CHECK(fuses_to<post_norm, only<rules::norm_epilogue>, ops::norm_then<ops::rms_norm, subtract, 1>>);
  STATIC_CHECK(is_left_alone<post_norm_that_is_output, only<rules::norm_epilogue>>);
  STATIC_CHECK(is_left_alone<norm_with_second_reader, only<rules::norm_epilogue>>);
}

TEST_CASE("norm_into_norm joins norms that only another reads") {
  using ops::norm_then, ops::rms_norm;
  constexpr static auto both = rule_set<rules::norm_epilogue, rules::norm_into_norm>;
  STATIC_CHECK(fuses_to<norms_in_series, both, ops::relu,
                        norm_then<norm_then<rms_norm, norm_then<rms_norm, subtract>, 3>, rms_norm>>);
  STATIC_CHECK(is_left_alone<norm_of_shared_norm, only<rules::norm_into_norm>>);
}

TEST_CASE("pointwise_chain absorbs what only it reads") {
  STATIC_CHECK(fuses_to<three_steps, only<rules::pointwise_chain>, chain<subtract, 1, chain<ops::silu, 0, multiply>>>);
  STATIC_CHECK(fuses_to<commuted_step, only<rules::pointwise_chain>, chain<add, 0, ops::silu>>);
  STATIC_CHECK(is_left_alone<forked_steps, only<rules::pointwise_chain>>);
  STATIC_CHECK(is_left_alone<step_that_is_output, only<rules::pointwise_chain>>);
  STATIC_CHECK(is_left_alone<steps_across_view, only<rules::pointwise_chain>>);
}

TEST_CASE("a chain with too many operands is cut in two") {
  STATIC_CHECK(detail::fused<detail::traced<long_sum>, only<rules::pointwise_chain>>::wires.order.size == 2);
}

TEST_CASE("epilogue absorbs the only reader of a product") {
  STATIC_CHECK(fuses_to<residual, only<rules::epilogue>, then<matmul, add>>);
  STATIC_CHECK(fuses_to<subtracted, only<rules::epilogue>, then<matmul, subtract, 1>>);
  STATIC_CHECK(is_left_alone<product_with_second_reader, only<rules::epilogue>>);
  STATIC_CHECK(is_left_alone<product_that_is_output, only<rules::epilogue>>);
}

TEST_CASE("shared_input joins siblings that do not depend on each other") {
  STATIC_CHECK(fuses_to<three_products, only<rules::shared_input>, together<matmul, matmul, matmul>, add, add>);
  STATIC_CHECK(is_left_alone<products_in_series, only<rules::shared_input>>);
  STATIC_CHECK(is_left_alone<products_of_two_inputs, only<rules::shared_input>>);
  STATIC_CHECK(fuses_to<sibling_as_residual, rules::batch, matmul, then<matmul, add>>);
  STATIC_CHECK(fuses_to<sibling_in_cycle, rules::batch, matmul, ops::rms_norm, then<matmul, add>>);
}

TEST_CASE("norm_prologue absorbs one norm of the whole input") {
  STATIC_CHECK(fuses_to<normed_product, only<rules::norm_prologue>, normed<matmul>>);
  STATIC_CHECK(fuses_to<twice_normed_product, only<rules::norm_prologue>, ops::rms_norm, normed<matmul>>);
  STATIC_CHECK(is_left_alone<norm_that_is_output, only<rules::norm_prologue>>);
  STATIC_CHECK(is_left_alone<norm_of_heads, only<rules::norm_prologue>>);
  STATIC_CHECK(fuses_to<norm_with_second_reader, rules::batch, ops::rms_norm, then<matmul, add>>);
  STATIC_CHECK(fuses_to<norm_as_residual, rules::batch, ops::rms_norm, then<matmul, add>>);
}
