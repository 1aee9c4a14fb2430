#include <tgraph/models/llama.hpp>
#include <tgraph/ops/collectives.hpp>
#include <tgraph/rules/sets.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/plans.hpp"

using namespace tgraph;
using detail::shardable, detail::sharded, detail::traced;
using ops::add, ops::all_reduce, ops::matmul, ops::multiply;
using testing::runs;

namespace {

constexpr placement policy[] = {{"up", split::rows}, {"down", split::columns}, {"table", split::rows}};

template <auto Function> using spread = sharded<traced<Function>, policy>;

/// Each device has one term of this.
constexpr tensor partial(builder& g, tensor x) { return g.matrix("down") * (g.matrix("up") * x); }

constexpr tensor sum_of_partials(builder& g, tensor x) { return x + (partial(g, x) + partial(g, x)); }
constexpr tensor scaled_partial(builder& g, tensor x) { return silu(partial(g, x) * g.vector("gain") * 2.0); }
constexpr tensor past_unrelated(builder& g, tensor x) { return partial(g, x) * silu(x); }
constexpr tensor biased_partial(builder& g, tensor x) { return partial(g, x) + g.vector("bias"); }
constexpr tensor shifted_partial(builder& g, tensor x) { return scale(partial(g, x), g.literal(2), g.literal(1)); }
constexpr tensor product_of_partials(builder& g, tensor x) { return partial(g, x) * partial(g, x); }
constexpr tensor forked_partial(builder& g, tensor x) {
  const tensor shared = partial(g, x);
  return silu(shared * 2.0) + silu(shared * 3.0);
}
constexpr tensor gathered(builder& g) { return embedding(g.matrix("table")); }

constexpr tensor some_columns(builder& g, tensor x) { return silu(g.matrix("up") * x); }
constexpr tensor some_heads(builder& g, tensor x) { return heads(g.matrix("up") * x, g.number("size")); }

constexpr tensor norm_of_columns(builder& g, tensor x) {
  return rms_norm(g.matrix("up") * x, g.vector("gain"), g.literal(0));
}
constexpr tensor rows_after_rows(builder& g, tensor x) { return g.matrix("up") * (g.matrix("up") * x); }
constexpr tensor whole_after_rows(builder& g, tensor x) { return g.matrix("whole") * (g.matrix("up") * x); }
constexpr tensor some_heads_into_whole_cache(builder& g, tensor x) {
  store(g.cache("keys"), heads(g.matrix("up") * x, g.number("size")));
  return x;
}

using llama = models::llama;

}  // namespace

TEST_CASE("a split llama layer has the stages of a whole one, and two all-reduces") {
  using turned = ops::rope<rope_mode::normal>;
  using attends = ops::self_attention<ops::attention<turned>, ops::store<turned>, ops::store<>>;
  using residual = ops::then<matmul, add>;
  STATIC_CHECK(runs<detail::fused<sharded<traced<&llama::layer>, llama::tensor_parallel>, rules::decode>,
                    ops::normed<ops::together<matmul, matmul, matmul>>, attends, residual, all_reduce,
                    ops::normed<ops::gated<ops::silu>>, residual, all_reduce>);
}

TEST_CASE("one device needs no all-reduce") {
  STATIC_CHECK(std::is_same_v<sharded<traced<&llama::layer>, detail::one_device>::ops, traced<&llama::layer>::ops>);
}

TEST_CASE("an all-reduce waits for as long as the ops are linear") {
  STATIC_CHECK(runs<spread<sum_of_partials>, matmul, matmul, matmul, matmul, add, add, all_reduce>);
  STATIC_CHECK(runs<spread<biased_partial>, matmul, matmul, add, all_reduce>);
  STATIC_CHECK(runs<spread<past_unrelated>, matmul, matmul, ops::silu, multiply, all_reduce>);
  STATIC_CHECK(runs<spread<scaled_partial>, matmul, matmul, multiply, multiply, all_reduce, ops::silu>);
}

TEST_CASE("an all-reduce comes before a shift, a product of sums, a fork and the output") {
  STATIC_CHECK(runs<spread<shifted_partial>, matmul, matmul, all_reduce, ops::scale>);
  STATIC_CHECK(runs<spread<product_of_partials>, matmul, matmul, matmul, matmul, all_reduce, all_reduce, multiply>);
  STATIC_CHECK(runs<spread<forked_partial>, matmul, matmul, all_reduce, multiply, ops::silu, multiply, ops::silu, add>);
  STATIC_CHECK(runs<spread<partial>, matmul, matmul, all_reduce>);
  STATIC_CHECK(runs<spread<gathered>, ops::embedding, all_reduce>);
}

TEST_CASE("a result that is split by columns is gathered") {
  STATIC_CHECK(runs<spread<some_columns>, matmul, ops::silu, ops::all_gather>);
}

TEST_CASE("splits that would give wrong results are refused") {
  STATIC_CHECK(shardable<traced<partial>, policy>);
  STATIC_CHECK_FALSE(shardable<traced<some_heads>, policy>);
  STATIC_CHECK_FALSE(shardable<traced<norm_of_columns>, policy>);
  STATIC_CHECK_FALSE(shardable<traced<rows_after_rows>, policy>);
  STATIC_CHECK_FALSE(shardable<traced<whole_after_rows>, policy>);
  STATIC_CHECK_FALSE(shardable<traced<some_heads_into_whole_cache>, policy>);
}
