// Steps of 17 to 512 tokens divide their work exactly, and stay within their memory, on every generation of GPU.
#include <tgraph/cuda/records.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <vector>

#include "support/random.hpp"
#include "support/synthetic.hpp"

using namespace tgraph;
using namespace tgraph::gpu::detail;

namespace {

void check_shares(const stream_k_plan& plan, int expert_blocks) {
  std::vector<int> counts(std::size_t{1} * expert_blocks * plan.row_blocks * plan.column_tiles);
  for (int share = 0; share < plan.shares; ++share) {
    stream_k_cursor by_task = plan.start_of(share, expert_blocks);
    for (stream_k_cursor at = by_task; at.left > 0;) {
      const int index = (at.expert_block * plan.row_blocks + at.row_block) * plan.column_tiles + at.tile;
      counts.at(index) += index / plan.share_tiles(expert_blocks) == share ? 1 : 2;  // As the fix-up reckons.
      if (!plan.advance(at)) continue;
      plan.skip_task(by_task);
      REQUIRE(
          (by_task.left == at.left && by_task.row_block == at.row_block && by_task.expert_block == at.expert_block));
    }
  }
  CHECK(std::ranges::count(counts, 1) == std::ssize(counts));
}

}  // namespace

TEST_CASE("stream-K gives each tile to one block, within its scratch and shared memory") {
  const device_limits gpu = limits_of_target(concatenate("sm_", GENERATE(from_range(generations)).capability));
  testing::random_numbers random(gpu.capability);
  int chosen = 0;
  for (int trial = 0; trial < 200; ++trial) {
    parameters<ops::gated<tgraph::detail::identity>> given;
    given.input.columns = 256 * (1 + random.below(60));
    const int rows = 4 * (1 + random.below(4000));
    for (matrix_view& each : given.matrices)
      each = {nullptr, nullptr, rows, given.input.columns,
              testing::supported_formats[random.below(testing::supported_formats.size())]};
    given.outputs[0] = {nullptr, rows, false};
    stage_needs needs{{gpu, 2048, false, 1 << 20}};
    const projection_record<ops::gated<tgraph::detail::identity>> stage(given, needs);
    const int tokens = 17 + random.below(trial % 2 == 0 ? 100 : 496);
    const stream_k_plan plan(stage, tokens, gpu, trial % 2);
    if (!plan.is_chosen()) continue;
    ++chosen;

    check_shares(plan, 1 + trial % 3);
    CHECK((plan.token_blocks * plan.block_tokens >= tokens && (plan.token_blocks - 1) * plan.block_tokens < tokens));
    CHECK((plan.input_buffers >= 2 && plan.weight_buffers >= 1));
    CHECK(1024 + plan.weights_offset(plan.weight_buffers, 0) + plan.codebooks.bytes <= gpu.shared_bytes);
    const std::size_t later_sums =
        std::size_t{1} * plan.token_blocks * plan.shares * plan.block_tokens * plan.task_rows;
    CHECK(address_of(plan.later_sums) + sizeof(float) * later_sums <=
          needs.scratch + stream_k_plan::scratch_bytes(stage, tokens + random.below(100), gpu));
  }
  CHECK(chosen > 50);
}

TEST_CASE("a long step's single tokens get tasks by their lengths, within the table") {
  testing::random_numbers random(1);
  model_info info;
  info.batch = 2048;
  info.logit_rows = most_segments;
  std::vector<byte> memory(step_table::most_bytes(info));
  const step_table table{memory.data()};
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<step_row> rows{{0, 0, 5, {}, 0, 1}, {0, 0, 6, {}, 1, 0}};
    for (int left = 17 + random.below(most_segments - 17); left > 0; --left)
      rows.push_back({0, left, random.below(1 << random.below(20)), {}});
    const int most_extra = decode_task::most_extra(1 + random.below(64));
    const step_signature step = table.fill({rows, {}}, most_extra);
    REQUIRE(step_table::bytes(step) <= memory.size());
    CHECK((step.prompts == 1 && step.prompt_tokens() == 2 && table.prompt_starts(step)[0] == 0));

    std::vector<int> splits(rows.size());
    std::vector<int> partials(2 * most_extra);
    bool is_in_order = true;
    for (const decode_task& task : std::span(table.decode_tasks(step), step.decode_tasks)) {
      if (task.splits > 0) is_in_order = is_in_order && splits.at(task.token)++ == task.split;
      if (task.splits > 1) ++partials.at(task.first_partial + task.split);
    }
    CHECK((is_in_order && std::ranges::max(partials) <= 1 && std::ranges::count(splits, 0) == 2));
    const auto longest = std::ranges::max_element(rows.begin() + 2, rows.end(), {}, &step_row::index);
    CHECK(splits[longest - rows.begin()] == std::ranges::max(splits));
  }
}
