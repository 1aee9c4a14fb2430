#include <tgraph/models/llama.hpp>
#include <tgraph/models/qwen.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/plans.hpp"

using namespace tgraph;
using ops::add, ops::gated, ops::matmul, ops::normed, ops::self_attention, ops::then, ops::together;
using testing::fuses_to, testing::is_left_alone;

namespace {

using turned = ops::rope<rope_mode::normal>;
using halves_turned = ops::rope<rope_mode::neox>;
using norm = ops::rms_norm;
using leading_norm = ops::leading_rms_norm;
template <class... Step> using stored = ops::store<Step...>;
template <class... Step> using attend = ops::attention<Step...>;

constexpr tensor apply(turned /*step*/, builder& g, tensor x) { return rope<rope_mode::normal>(x, g.angles()); }
constexpr tensor apply(halves_turned /*step*/, builder& g, tensor x) { return rope<rope_mode::neox>(x, g.angles()); }
constexpr tensor apply(norm /*step*/, builder& g, tensor x) { return rms_norm(x, g.vector("gain"), g.literal(0)); }

constexpr tensor apply(leading_norm /*step*/, builder& g, tensor x) {
  return leading_rms_norm(x, g.vector("gain"), g.literal(0));
}

template <class... Step> constexpr tensor stores(builder& g, tensor x) {
  tensor heads = x;
  ((heads = apply(Step{}, g, heads)), ...);
  store(g.cache("keys"), heads);
  return x;
}

template <class... Step> constexpr tensor attends(builder& g, tensor x) {
  ((x = apply(Step{}, g, x)), ...);
  return attention(x, g.cache("keys"), g.cache("values"));
}

template <class Step> constexpr tensor stores_output(builder& g, tensor x) {
  x = apply(Step{}, g, x);
  store(g.cache("keys"), x);
  return x;
}

template <class Step> constexpr tensor attends_and_adds(builder& g, tensor x) {
  x = apply(Step{}, g, x);
  return attention(x, g.cache("keys"), g.cache("values")) + x;
}

enum class reader { rows, indexer, attention };

/// The steps lead to one reader. A second use of their result forbids absorbing them.
template <reader Own, bool IsUsedAgain, class... Step> constexpr tensor reads_sparsely(builder& g, tensor x) {
  tensor heads = x;
  ((heads = apply(Step{}, g, heads)), ...);
  const auto rows = keep_rows(g.cache("rows"), Own == reader::rows ? heads : x);
  const auto list = best_blocks(Own == reader::indexer ? heads : x, rows, g.literal(1));
  const auto y =
      sparse_attention(Own == reader::attention ? heads : x, {rows, rows}, {{rows, rows}, g.literal(1), list});
  return IsUsedAgain ? y + heads : y;
}

constexpr tensor stores_and_attends(builder& g, tensor x) {
  store(g.cache("keys"), x);
  store(g.cache("values"), x);
  return attends(g, x);
}

constexpr tensor stores_only_keys(builder& g, tensor x) { return attends(g, stores(g, x)); }
constexpr tensor stores_keys_twice(builder& g, tensor x) { return stores_and_attends(g, stores<turned>(g, x)); }

constexpr tensor stores_afterwards(builder& g, tensor x) {
  const tensor result = attends(g, x);
  store(g.cache("keys"), x);
  store(g.cache("values"), x);
  return result;
}

constexpr tensor keys_are_values(builder& g, tensor x) {
  return attention(stores(g, x), g.cache("keys"), g.cache("keys"));
}

/// The keys are read before the values exist, so their write cannot wait for the last attention.
constexpr tensor reads_between_writes(builder& g, tensor x) {
  store(g.cache("values"), keys_are_values(g, x));
  return attends(g, x);
}

/// The second attention needs the stores too, so they may join only the first.
constexpr tensor attends_twice(builder& g, tensor x) { return attends(g, stores_and_attends(g, x)); }

/// A write to the values comes between the rope and the attention that it feeds.
constexpr tensor writes_between(builder& g, tensor x) {
  const tensor queries = apply(turned{}, g, x);
  store(g.cache("values"), silu(x));
  return attends(g, queries);
}

template <bool Stores> constexpr tensor attends_latently(builder& g, tensor x) {
  if (Stores) store(g.cache("rows"), trailing_rope(apply(leading_norm{}, g, x), g.angles()));
  return latent_attention(x, g.cache("rows"), g.literal(32));
}

using llama = models::llama;

constexpr tensor factored_attention(builder& g, tensor x) {
  const auto turned = [&] { return rope<rope_mode::normal>(x, g.angles(), g.vector("factors")); };
  store(g.cache("keys"), turned());
  store(g.cache("values"), x);
  return attention(turned(), g.cache("keys"), g.cache("values"));
}
using queries_keys_values = normed<together<matmul, matmul, matmul>>;
using residual = then<matmul, add>;
using gate = normed<gated<ops::silu>>;

}  // namespace

TEST_CASE("a store absorbs norms and then one rope") {
  STATIC_CHECK(fuses_to<stores<turned>, rules::batch, stored<turned>>);
  STATIC_CHECK(fuses_to<stores<norm>, rules::batch, stored<norm>>);
  STATIC_CHECK(fuses_to<stores<norm, norm, halves_turned>, rules::batch, stored<norm, norm, halves_turned>>);
  STATIC_CHECK(fuses_to<stores<turned, halves_turned>, rules::batch, turned, stored<halves_turned>>);
  STATIC_CHECK(fuses_to<stores<turned, norm, halves_turned>, rules::batch, turned, stored<norm, halves_turned>>);
  STATIC_CHECK(is_left_alone<stores_output<turned>, rules::batch>);
  STATIC_CHECK(is_left_alone<stores_output<norm>, rules::batch>);
}

TEST_CASE("attention absorbs norms and then one rope") {
  STATIC_CHECK(fuses_to<attends<turned>, rules::batch, attend<turned>>);
  STATIC_CHECK(fuses_to<attends<norm, halves_turned>, rules::batch, attend<norm, halves_turned>>);
  STATIC_CHECK(fuses_to<attends<turned, halves_turned>, rules::batch, turned, attend<halves_turned>>);
  STATIC_CHECK(fuses_to<attends<turned, norm>, rules::batch, turned, attend<norm>>);
  STATIC_CHECK(fuses_to<writes_between, rules::batch, ops::silu, stored<>, attend<turned>>);
  STATIC_CHECK(is_left_alone<attends_and_adds<turned>, rules::batch>);
  STATIC_CHECK(is_left_alone<attends_and_adds<norm>, rules::batch>);
}

TEST_CASE("attention absorbs the last writes of its caches") {
  using whole = self_attention<attend<>, stored<>, stored<>>;
  STATIC_CHECK(fuses_to<stores_and_attends, rules::decode, whole>);
  STATIC_CHECK(fuses_to<stores_keys_twice, rules::decode, stored<turned>, whole>);
  STATIC_CHECK(fuses_to<attends_twice, rules::decode, whole, attend<>>);
  STATIC_CHECK(fuses_to<stores_and_attends, rules::batch, whole>);
  STATIC_CHECK(is_left_alone<stores_only_keys, rules::decode>);
  STATIC_CHECK(is_left_alone<stores_afterwards, rules::decode>);
  STATIC_CHECK(is_left_alone<keys_are_values, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_between_writes, rules::decode>);
}

TEST_CASE("latent attention absorbs the one write of its cache, with its norm and rope") {
  STATIC_CHECK(fuses_to<attends_latently<true>, rules::decode,
                        self_attention<ops::attention_of<forms::latent_rows, forms::causal>,
                                       stored<leading_norm, ops::trailing_rope>, ops::no_store>>);
  STATIC_CHECK(is_left_alone<attends_latently<false>, rules::decode>);
  STATIC_CHECK(is_left_alone<stores_output<leading_norm>, rules::decode>);
}

TEST_CASE("kept rows, indexers and sparse attention absorb a norm and a rope that nothing else reads") {
  using enum reader;
  using ops::best_blocks, ops::keep_rows, ops::sparse_attention;
  STATIC_CHECK(fuses_to<reads_sparsely<rows, false, norm, turned>, rules::decode, keep_rows<norm, turned>,
                        best_blocks<>, sparse_attention<>>);
  STATIC_CHECK(fuses_to<reads_sparsely<indexer, false, norm, turned>, rules::decode, keep_rows<>,
                        best_blocks<norm, turned>, sparse_attention<>>);
  STATIC_CHECK(fuses_to<reads_sparsely<attention, false, norm, turned>, rules::decode, keep_rows<>, best_blocks<>,
                        sparse_attention<norm, turned>>);
  STATIC_CHECK(is_left_alone<reads_sparsely<rows, true, norm>, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_sparsely<rows, true, turned>, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_sparsely<indexer, true, norm>, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_sparsely<indexer, true, turned>, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_sparsely<attention, true, norm>, rules::decode>);
  STATIC_CHECK(is_left_alone<reads_sparsely<attention, true, turned>, rules::decode>);
}

TEST_CASE("a llama layer is five stages") {
  STATIC_CHECK(fuses_to<&llama::layer, rules::decode, queries_keys_values,
                        self_attention<attend<turned>, stored<turned>, stored<>>, residual, gate, residual>);
  STATIC_CHECK(is_left_alone<&llama::layer, rules::unfused>);
  STATIC_CHECK(fuses_to<&llama::embed, rules::decode, ops::embedding>);
  STATIC_CHECK(fuses_to<&llama::head, rules::decode, normed<matmul>>);
}

TEST_CASE("frequency factors select another rope") {
  using factored = ops::rope<rope_mode::normal, true>;
  STATIC_CHECK(
      fuses_to<&factored_attention, rules::decode, self_attention<attend<factored>, stored<factored>, stored<>>>);
}

TEST_CASE("qwen3's head norms cost no stage") {
  using neox = ops::rope<rope_mode::neox>;
  STATIC_CHECK(fuses_to<&models::qwen3::layer, rules::decode, queries_keys_values,
                        self_attention<attend<ops::rms_norm, neox>, stored<ops::rms_norm, neox>, stored<>>, residual,
                        gate, residual>);
}
