#pragma once

#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/decode/output_element.cuh>
#include <tgraph/cuda/matmul/decode/small_batch_inputs.cuh>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

// A projection of 2 to 16 tokens on tensor cores, which reads the weights once. Columns are taken in windows of a tile
// for each warp. A warp fetches its own tile of inputs, and keeps it for all the panels: eight tokens in registers, as
// reading them for each panel would use up the bandwidth of shared memory. If rows are short, the warps form teams that
// take panels in turn.
namespace tgraph::gpu::detail {

using group_halves = loads<float4, small_batch_inputs::pieces>;

/// A warp's part in a window. It is worked out where it is needed, as the inputs leave few registers.
struct small_batch_role {
  int teams;
  int team;
  int place;  ///< In the window.

  TGRAPH_DEVICE small_batch_role(const gemv_layout& layout, int warp)
      : teams(greater(1, block_warps * layout.inverse_tiles >> 16)),
        team(warp * layout.inverse_tiles >> 16),
        place(warp - team * layout.column_tiles) {}

  TGRAPH_DEVICE bool works(int width) const { return team < teams && place < width; }
};

/// Some panels of one matrix, of which a warp multiplies every `teams`th by its tile of inputs.
struct small_batch_run {
  small_batch_role role;
  int panels;
  int width;  ///< Of the window.
  int partials;
  int panel_bytes;
  bool adds;
};

template <formats::weight_format Format>
TGRAPH_DEVICE void multiply_batch(const small_batch_run& run, const group_halves& first_group, consumer& context,
                                  int& panel, bool& owes_sync) {
  context.forget();
  constexpr int bytes = formats::tile<Format>::bytes;
  constexpr int shift = chunk_shift_for(bytes);
  constexpr bool fits_in_registers = bytes <= 3072;
  const small_batch_layout layout{context.tokens()};
  const int lane = context.lane;
  const int token = 2 * (lane & 3);
  const float4* later_group = &at<float4>(stage_memory(), layout.later_halves(context.warp)) + lane;
  const int own_partials = run.partials + layout.in_partials(lane & 3, lane >> 2);
  TGRAPH_ROLLED
  for (; panel < run.panels; panel += run.role.teams) {
    const int chunk = panel * (((run.width - 1) >> shift) + 1) + (run.role.place >> shift);
    const factored_fragments<Format> weights(context.acquire(chunk) + (run.role.place & ((1 << shift) - 1)) * bytes,
                                             lane, context.arguments.layout.codebooks);
    if constexpr (fits_in_registers) context.release(chunk);
    float totals[2][4] = {};
    TGRAPH_UNROLL
    for (int turn = 0; turn < small_batch_inputs::pieces; ++turn) {
      const int i = turn / 2 + turn % 2 * 4;  // Pieces i and i + 4 share words of codes, whose registers are then free.
      const uint4 early = weights[2 * i];
      const uint4 late = weights[2 * i + 1];
      const auto add = [&](float (&total)[4], float4 x) {
        multiply_add(total, early, __float_as_uint(x.x), __float_as_uint(x.y));
        multiply_add(total, late, __float_as_uint(x.z), __float_as_uint(x.w));
      };
      add(totals[0], first_group.values[i]);
      if (layout.has_later_group()) add(totals[1], later_group[32 * i]);
    }
    if constexpr (!fits_in_registers) context.release(chunk);
    if (owes_sync) context.sync();
    owes_sync = false;
    TGRAPH_UNROLL
    for (int group = 0; group < 2; ++group) {
      if (group == 1 && !layout.has_later_group()) break;
      const bool is_live = token + 8 * group < layout.tokens;
      float4& partial =
          at<float4>(stage_memory(), own_partials + panel * run.panel_bytes + group * 4 * layout.pair_bytes);
      const float2 of_token = at<float2>(stage_memory(), layout.factor(context.warp, token + 8 * group));
      const float4 before = run.adds && is_live ? partial : float4{};
      const float* total = totals[group];
      store_shared_if(is_live, partial,
                      {fmaf(total[0] * weights.factor(0), of_token.x, before.x),
                       fmaf(total[1] * weights.factor(0), of_token.y, before.y),
                       fmaf(total[2] * weights.factor(1), of_token.x, before.z),
                       fmaf(total[3] * weights.factor(1), of_token.y, before.w)});
    }
  }
}

/// A warp fetches one tile of every token, and returns the first group.
TGRAPH_DEVICE group_halves fetch_batch_inputs(const projection_core& stage, consumer& context, int tile) {
  context.forget();
  const small_batch_layout layout{context.tokens()};
  const int lane = context.lane;
  const small_batch_inputs& from = small_batch_inputs::of(stage, tile);
  const auto own_statistics = [&](int i) {
    return load_source{&from.statistics[lane].x + i, lane < layout.tokens, false};
  };
  // Polling all the halves from every block would hold up those that are still converting.
  if (context.is_persistent() && tile < block_warps) read<float, 1>(context, own_statistics);
  loads<float, 2> statistics;
  statistics.issue(own_statistics);
  group_halves halves;
  TGRAPH_ROLLED
  for (int group = layout.has_later_group() ? 1 : 0;; --group) {
    halves = read<float4, small_batch_inputs::pieces>(context, [&](int i) {
      return load_source{&from.halves[group][i][lane].x, 8 * group + (lane >> 2) < layout.tokens, false};
    });
    if (group == 0) break;
    TGRAPH_UNROLL
    for (int i = 0; i < small_batch_inputs::pieces; ++i)
      (&at<float4>(context.shared, layout.later_halves(context.warp)))[32 * i + lane] = halves[i];
  }
  context.receive(statistics, own_statistics);
  if (lane < layout.tokens) {
    at<float>(context.shared, layout.factor(context.warp, lane)) = statistics[0];
    float& squares = at<float>(context.shared, layout.squares(context.warp, lane));
    squares = tile < block_warps ? statistics[1] : squares + statistics[1];
  }
  __syncwarp();
  return halves;
}

template <class Epilogues> struct small_batch {
  using record = projection_core;

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const small_batch_layout layout{context.tokens()};
    const int tiles = stage.layout.column_tiles;
    TGRAPH_ROLLED
    for (int task = context.warp * context.blocks + context.block;
         context.is_persistent() && task < tiles * layout.tokens; task += block_warps * context.blocks)
      convert_batch_input(stage, context, layout.tokens, task);

    const int batch = layout.units_at_once(stage);
    int left = record::units_between(context.block, stage.units, context.blocks);
    // A batch's partials may still be read. Waiting for that is put off until the next are ready.
    bool owes_sync = false;
    group_halves first_group{};
    TGRAPH_ROLLED
    for (int first = context.block; left > 0; first += batch * context.blocks, left -= batch) {
      int next_panel = small_batch_role(stage.layout, context.warp).team;
      TGRAPH_ROLLED
      for (int start = 0; start < stage.layout.column_tiles; start += block_warps) {
        if (const small_batch_role role(stage.layout, context.warp);
            role.works(width_from(stage, start)) && (first == context.block || stage.layout.column_tiles > block_warps))
          first_group = fetch_batch_inputs(stage, context, start + role.place);
        if (first == context.block && start == 0) context.mark();
        stage.for_each_run(
            first, lesser(left, batch), context.blocks,
            [&](const projection_branch& owner, int part, int skipped, int panels) TGRAPH_INLINE {
              context.forget();
              const small_batch_role role(stage.layout, context.warp);
              const int window = stage.layout.sharing_warps();
              const small_batch_run run{role,
                                        panels,
                                        width_from(stage, start),
                                        layout.partials((skipped * stage.most_matrices + part) * window + role.place),
                                        stage.most_matrices * window * layout.partial_bytes(),
                                        start > 0};
              if (role.works(run.width)) {
                formats::tiled_formats::visit(owner.first_panels[part].format, [&]<class Format>(Format) TGRAPH_INLINE {
                  multiply_batch<Format>(run, first_group, context, next_panel, owes_sync);
                });
                next_panel -= panels;
              }
              context.advance(panels * owner.first_panels[part].chunks(width_from(stage, start)));
            });
      }
      if (owes_sync) context.sync();
      write(stage, context, first, lesser(left, batch));
      owes_sync = left > batch && stage.layout.column_tiles <= block_warps;
      if (!owes_sync) context.sync();
    }
  }

 private:
  static TGRAPH_DEVICE int width_from(const record& stage, int start) {
    return lesser(block_warps, stage.layout.column_tiles - start);
  }

  /// A warp for each pair of tokens of each unit.
  static TGRAPH_DEVICE void write(const record& stage, consumer& context, int first_unit, int count) {
    context.forget();
    const small_batch_layout layout{context.tokens()};
    const int window = stage.layout.sharing_warps();
    const int row = context.lane & 15;
    if (context.warp >= count * layout.pairs()) return context.sync();
    TGRAPH_ROLLED
    for (int task = context.warp; task < count * layout.pairs(); task += block_warps) {
      const int index = small_quotient(task, layout.pairs());
      const int pair = task - index * layout.pairs();
      const int token = 2 * pair + (context.lane >> 4);
      context.token = lesser(token, layout.tokens - 1);
      output_element<Epilogues> element(stage, context, first_unit + index * context.blocks);
      element.prepare(stage, context, token < layout.tokens);
      if (task < block_warps) context.sync();

      const float squares =
          stage.input.gain == nullptr
              ? 0
              : warp_sum<1, 8>(row < window ? at<float>(context.shared, layout.squares(row, context.token)) : 0);
      const auto product = [&](int part) {
        const byte* next = context.shared + layout.partials((index * stage.most_matrices + part) * window) +
                           layout.in_partials(pair, row & 7) + (row & 8) + (context.lane >> 4) * 4;
        return sum_partials(next, layout.partial_bytes(), window);
      };
      element.finish(context, element.scaling_for(stage, squares),
                     {product(0), stage.most_matrices > 1 ? product(1) : 0});
    }
  }

  /// A loop, since a test for each of sixteen terms takes several times the instructions.
  static TGRAPH_DEVICE float sum_partials(const byte* next, int stride, int count) {
    float total = 0;
    TGRAPH_ROLLED
    for (; count >= 8; count -= 8, next += 8 * stride) {
      const auto four = [&](int first) {
        const auto term = [&](int i) { return at<float>(next, (first + i) * stride); };
        return float4{term(0), term(1), term(2), term(3)};
      };
      total += sum(four(0) + four(4));
    }
    TGRAPH_ROLLED
    for (; count > 0; --count, next += stride) total += at<float>(next, 0);
    return total;
  }
};

}  // namespace tgraph::gpu::detail
