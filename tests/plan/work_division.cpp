// Every piece of work goes to exactly one block, on every generation of GPU.
#include <tgraph/cuda/records.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <vector>

#include "support/random.hpp"

using namespace tgraph;
using namespace tgraph::gpu::detail;
using testing::random_numbers;

namespace {

device_limits each_gpu() { return limits_of_target(concatenate("sm_", GENERATE(from_range(generations)).capability)); }

bool is_each_once(const std::vector<int>& counts) { return std::ranges::count(counts, 1) == std::ssize(counts); }

/// Only the sizes matter.
attention_core attention_of(int key_heads, int group, int head_size) {
  stage own{};
  for (const char* name : {"keys", "values", "scale", "window", "softcap", "temperature", "sinks"}) {
    stage_operand& added = own.operands.emplace_back();
    added.key = name;
    added.cache = {nullptr, key_heads, head_size, tile_positions * 2 * round_up(head_size, 16), 0, cache_type::f16};
  }
  own.results.emplace_back().key = "y";
  own.results.back().shape = {head_size, key_heads * group};
  return {{own, buffer_table(bound_model{}), nullptr}, {head_size, key_heads * group}, false, false};
}

}  // namespace

TEST_CASE("a short projection streams each tile of each matrix once") {
  using three = ops::together<ops::gated<tgraph::detail::identity>, ops::matmul, ops::matmul>;
  const device_limits gpu = each_gpu();
  random_numbers random(gpu.capability);
  for (int trial = 0; trial < 30; ++trial) {
    parameters<three> given;
    given.input.columns = 1 + random.below(30'000);
    for (matrix_view& each : given.matrices)
      each = {nullptr, nullptr, 1 + random.below(trial % 2 == 0 ? 100 : 6000), given.input.columns, format_id::f32};
    given.matrices[1].rows = given.matrices[0].rows;
    stage_needs needs{{gpu, 1, true, 0}};
    const projection_record<three> stage(given, needs);
    const int tiles = stage.layout.column_tiles;

    for (const int tokens : {1, 2, 8, 16}) {
      const int batch = tokens == 1 ? stage.layout.units_at_once : small_batch_layout{tokens}.units_at_once(stage);
      REQUIRE(batch >= 1);
      std::vector<int> counts(std::size_t{1} * (stage.units + stage.branch(0).end_unit) * tiles);
      for (int block = 0; block < gpu.multiprocessors; ++block)
        stage.for_each_panel(
            block, gpu.multiprocessors, batch, tokens == 1 ? tiles : stage.layout.sharing_warps(),
            [&](const projection_branch& owner, int part, int unit, int start, int end, float /*sharers*/) {
              const bool is_right = unit >= owner.first_unit && unit < owner.end_unit;
              for (int tile = start; tile < end; ++tile)
                counts.at((part * stage.units + unit) * tiles + tile) += is_right ? 1 : 2;
            });
      CHECK(is_each_once(counts));
    }
  }
}

TEST_CASE("a router's rows are spread over the blocks that the other branches leave") {
  using beside_shared_expert = ops::together<ops::gated<tgraph::detail::identity>, ops::matmul, ops::matmul>;
  const device_limits gpu = limits_of_target("sm_90");
  const auto first_spread_unit = [&](int experts, format_id router, int columns = 2048, bool is_persistent = true) {
    alignas(16) static constexpr float x[4] = {};
    parameters<beside_shared_expert> given;
    given.input = {.x = {x, columns, {}}, .gain = nullptr, .epsilon = 0, .columns = columns};
    given.matrices[0] = given.matrices[1] = {nullptr, nullptr, 512, columns, format_id::q8_0};
    given.matrices[2] = {nullptr, nullptr, 1, columns, format_id::f32};
    given.matrices[3] = {nullptr, nullptr, experts, columns, router};
    stage_needs needs{{gpu, 1, is_persistent, 0}};
    projection_record<beside_shared_expert> stage(given, needs);
    stage.plan_spread(needs);
    return stage.first_spread_unit < stage.units ? stage.first_spread_unit : none;
  };
  CHECK(first_spread_unit(256, format_id::f32) == 32);
  CHECK(first_spread_unit(512, format_id::f32) == none);
  CHECK(first_spread_unit(256, format_id::f16) == none);
  CHECK(first_spread_unit(256, format_id::f32, 4096) == none);
  CHECK(first_spread_unit(256, format_id::f32, 2048, false) == none);
}

TEST_CASE("decode attention gives each head's tiles to one block, within its scratch and counters") {
  const device_limits gpu = each_gpu();
  random_numbers random(gpu.capability);
  for (int trial = 0; trial < 200; ++trial) {
    const int group = 1 + random.below(16);
    const attention_core core = attention_of(1 + random.below(40), group, 8 * (1 + random.below(32)));
    stage_needs needs{{gpu, most_segments, false, 0}};
    const attention_plan plan(core, needs);
    CHECK(least_shared_bytes(needs, 2048) <= gpu.shared_bytes);

    const int tokens = 1 + random.below(trial % 2 == 0 ? 2 : most_segments);
    const int last = random.below(1 << random.below(18));
    const attention_span span(plan, random.below(2) * random.below(last + 1), last, plan.blocks(tokens));
    const int heads = core.keys.heads * group;
    std::vector<int> counts(std::size_t{1} * heads * span.tiles);
    for (int task = 0; task < span.splits * plan.bundles; ++task) {
      const attention_share share(plan, span, group, task);
      for (int head = share.first_head; head < share.first_head + share.heads; ++head)
        for (int tile = share.first_tile; tile < share.first_tile + share.tiles; ++tile)
          counts.at(head * span.tiles + tile - span.first_tile) += head / group == share.cached_head ? 1 : 2;
    }
    CHECK(is_each_once(counts));
    CHECK(
        (span.first_tile <= span.first / tile_positions && span.first_tile + span.tiles == last / tile_positions + 1));
    if (span.splits == 1) continue;
    CHECK(span.splits <= span.splits_allowed);
    CHECK(tokens * plan.bundles <= most_counters);
    CHECK(sizeof(float) * partial_floats * tokens * heads * core.keys.head_size / 8 * span.splits_allowed <=
          needs.scratch_bytes);
  }
}

TEST_CASE("split-K in prefill stays within its scratch and counters") {
  const device_limits gpu = each_gpu();
  for (int tiles = 1; tiles < 1000; ++tiles) {
    const int splits = prefill_plan::splits_for(tiles, gpu.multiprocessors);
    if (splits == 1) continue;
    CHECK(tiles * splits <= prefill_plan::most_waves * gpu.multiprocessors);
    CHECK(tiles * prefill_warps(64) <= most_counters);
  }
  if (!gpu.has_wgmma) return;
  random_numbers random(1);
  int split_trials = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const int tokens = 1 + random.below(4096);
    const int column_tiles = 1 + random.below(112);
    wgmma_matmul plan{};
    plan.token_blocks = divide_up(tokens, block_tokens(gpu));
    plan.row_blocks = 1 + random.below(200);
    plan.choose_split_k(column_tiles, tokens, gpu.multiprocessors);
    if (plan.splits == 1) continue;
    ++split_trials;
    CHECK(plan.splits <= column_tiles);
    CHECK(std::size_t{wgmma_matmul::task_bytes} * plan.tasks_a_split() * plan.splits <= split_k_bytes(gpu));
    CHECK(plan.tasks_a_split() * wgmma_matmul::warps <= most_counters);
  }
  CHECK(split_trials > 100);
}
