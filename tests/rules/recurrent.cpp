#include <tgraph/models/qwen35.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/plans.hpp"

using namespace tgraph;
using testing::fuses_to, testing::is_left_alone;

namespace {

using bare = ops::convolution<>;
using activated = ops::convolution<ops::silu>;
using unit = ops::unit_convolution<ops::silu>;
using stored = ops::stored_delta_net;

constexpr tensor convolved(builder& g, tensor x, const char* name) {
  return convolve(x, g.vector(name), g.state(name));
}
constexpr tensor unit_length(builder& g, tensor x) { return l2_norm(x, g.literal(0)); }
constexpr tensor normed(builder& g, tensor x) { return rms_norm(x, g.vector("gain"), g.literal(0)); }

constexpr tensor activates(builder& g, tensor x) { return silu(convolved(g, x, "x")); }
constexpr tensor activates_twice(builder& g, tensor x) { return relu(activates(g, x)); }
constexpr tensor activates_and_shows(builder& g, tensor x) {
  x = convolved(g, x, "x");
  return concat(silu(x), x);
}

constexpr tensor normalises(builder& g, tensor x) { return unit_length(g, activates(g, x)); }
constexpr tensor activates_afterwards(builder& g, tensor x) { return silu(unit_length(g, convolved(g, x, "x"))); }
constexpr tensor normalises_and_shows(builder& g, tensor x) {
  x = convolved(g, x, "x");
  return concat(unit_length(g, x), x);
}

template <bool Shows> constexpr tensor gates_convolution(builder& g, tensor x) {
  const tensor y = convolved(g, x, "x");
  return Shows ? concat(x * y, y) : x * y;
}

constexpr tensor gates(builder& g, tensor x) { return normed(g, x) * x; }
constexpr tensor gates_from_the_left(builder& g, tensor x) { return x * normed(g, x); }
constexpr tensor gates_and_shows(builder& g, tensor x) {
  const tensor y = normed(g, x);
  return concat(y * x, y);
}

enum variant { plain, viewed, returned, read_again, first_result, read_between };

template <variant Variant> constexpr tensor keeps(builder& g, tensor x) {
  const auto [y, snapshots] = gated_delta_net(x, x, x, x, x, g.state("matrices"));
  // This one needs the first's result, and has to find the state as it was.
  const tensor next = Variant == read_between ? gated_delta_net(y, y, y, y, y, g.state("matrices"))[0] : y;
  store(g.state("matrices"), Variant == viewed ? merge(snapshots) : Variant == first_result ? y : snapshots);
  return Variant == returned || Variant == first_result ? snapshots
         : Variant == read_again                        ? concat(y, snapshots)
                                                        : next;
}

template <variant Variant> constexpr tensor mixes(builder& g, tensor x) {
  const auto prepared = [&](const char* name) { return unit_length(g, silu(convolved(g, x, name))); };
  const tensor queries = prepared("queries");
  const tensor keys = prepared("keys");
  const auto [y, snapshots] = gated_delta_net(queries, keys, convolved(g, x, "values"), x, x, g.state("matrices"));
  store(g.state("matrices"), snapshots);
  const tensor gated = normed(g, y) * x;
  return Variant == read_again ? concat(gated, keys) : Variant == first_result ? concat(gated, y) : gated;
}

constexpr tensor qwen_delta_net(builder& g, tensor x) { return models::qwen35::delta_net(g, x); }

template <class... Stage> constexpr bool has_mixer(boost::hana::tuple<Stage...> /*stages*/) {
  return (std::same_as<typename Stage::type, ops::delta_mixer<unit, unit, activated>> || ...);
}

}  // namespace

TEST_CASE("a convolution absorbs one activation") {
  STATIC_CHECK(fuses_to<activates, rules::batch, activated>);
  STATIC_CHECK(fuses_to<activates_twice, rules::batch, activated, ops::relu>);
  STATIC_CHECK(is_left_alone<activates_and_shows, rules::batch>);
}

TEST_CASE("a convolution absorbs an l2 norm, and nothing after it") {
  STATIC_CHECK(fuses_to<normalises, rules::batch, unit>);
  STATIC_CHECK(fuses_to<activates_afterwards, rules::batch, ops::unit_convolution<detail::identity>, ops::silu>);
  STATIC_CHECK(is_left_alone<normalises_and_shows, rules::batch>);
}

TEST_CASE("a convolution absorbs its gate") {
  STATIC_CHECK(fuses_to<gates_convolution<false>, rules::batch, ops::gated_convolution<detail::identity>>);
  STATIC_CHECK(is_left_alone<gates_convolution<true>, rules::batch>);
}

TEST_CASE("a norm absorbs its gate") {
  STATIC_CHECK(fuses_to<gates, rules::batch, ops::gated_norm>);
  STATIC_CHECK(fuses_to<gates_from_the_left, rules::batch, ops::gated_norm>);
  STATIC_CHECK(is_left_alone<gates_and_shows, rules::batch>);
}

TEST_CASE("snapshots go straight into the state, unless anything else wants them") {
  STATIC_CHECK(fuses_to<keeps<plain>, rules::batch, stored>);
  STATIC_CHECK(fuses_to<keeps<viewed>, rules::batch, stored>);
  STATIC_CHECK(fuses_to<keeps<plain>, rules::unfused, ops::gated_delta_net, ops::store_state>);
  STATIC_CHECK(is_left_alone<keeps<returned>, rules::batch>);
  STATIC_CHECK(is_left_alone<keeps<read_again>, rules::batch>);
  STATIC_CHECK(is_left_alone<keeps<first_result>, rules::batch>);
  STATIC_CHECK(is_left_alone<keeps<read_between>, rules::batch>);
}

TEST_CASE("a mixer is one stage in decode, if nothing else wants its parts") {
  STATIC_CHECK(fuses_to<mixes<plain>, rules::decode, ops::delta_mixer<unit, unit, bare>>);
  STATIC_CHECK(fuses_to<mixes<plain>, rules::batch, unit, unit, bare, stored, ops::gated_norm>);
  STATIC_CHECK(fuses_to<mixes<read_again>, rules::decode, unit, unit, bare, stored, ops::gated_norm, ops::concat>);
  STATIC_CHECK(fuses_to<mixes<first_result>, rules::decode, unit, unit, bare, stored, ops::gated_norm, ops::concat>);
}

TEST_CASE("qwen35's delta net is a mixer between two projections") {
  constexpr auto stages = detail::stage_types<detail::fused<detail::traced<qwen_delta_net>, rules::decode>>::stages;
  STATIC_CHECK(has_mixer(stages));
  STATIC_CHECK(decltype(boost::hana::length(stages))::value == 3);
}
