#pragma once

#include <tgraph/cuda/few_inputs.cuh>
#include <tgraph/cuda/output_element.cuh>
#include <tgraph/cuda/step_kernel/context.cuh>
#include <tgraph/cuda/tile_fragments.cuh>

// A projection of 2 to 16 tokens on tensor cores, which reads the weights once. Columns are taken in windows of a tile
// for each warp. A warp fetches its own tile of inputs, and keeps it for all the strips. If rows are short, the warps
// form teams that take strips in turn.
namespace tgraph::gpu::detail {

/// Bytes into the stage's shared memory.
struct few_tokens_layout {
  static constexpr int pair_bytes = 128;  ///< A warp's part of 16 rows of two tokens.
  static constexpr int all_partial_bytes = block_warps * most_decode_tokens * pair_bytes;

  int tokens;

  /// What undoes the scaling of a token's halves, and its sum of squares.
  static TGRAPH_HOST_DEVICE constexpr int factor(int warp, int token) {
    return 4 * (warp * most_decode_tokens + token);
  }
  static TGRAPH_HOST_DEVICE constexpr int squares(int warp, int token) { return factor(block_warps + warp, token); }

  /// 128 bytes for each lane of a product, whose pieces of 16 are at their index xor the lane's.
  TGRAPH_HOST_DEVICE int halves(int warp) const { return squares(block_warps, 0) + warp * tokens * 512; }
  /// Where a row's two tokens are in a warp's partials. The xor spreads the pairs over the banks.
  static TGRAPH_HOST_DEVICE int in_partials(int pair, int row) {
    return pair * pair_bytes + (row ^ (pair & 3) * 4) * 8;
  }
  TGRAPH_HOST_DEVICE int partial_bytes() const { return ((tokens + 1) >> 1) * pair_bytes; }
  TGRAPH_HOST_DEVICE int partials(int index) const { return halves(block_warps) + index * partial_bytes(); }
  int bytes() const { return partials(0) + all_partial_bytes; }
};

/// Multiplies every `teams`th strip by this warp's tile of inputs. Lanes without a token read what follows, and their
/// products are dropped.
struct few_tokens_run {
  int first_strip;
  int strips;
  int teams;
  int place;   ///< In the window.
  int chunks;  ///< Of a strip in the window.
  int tokens;
  int partials;
  int strip_bytes;
  bool adds;
};

/// Without a branch, which would keep the stores from overlapping.
TGRAPH_DEVICE void store_if(bool condition, float2& shared, float2 value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.v2.f32 [%1], {%2,%3};}" ::"r"(int{condition}),
               "r"(shared_address(&shared)), "f"(value.x), "f"(value.y)
               : "memory");
}

template <formats::weight_format Format>
TGRAPH_DEVICE void multiply_few(const few_tokens_run& run, consumer& context, bool& owes_sync) {
  context.forget();
  constexpr int bytes = formats::tile<Format>::bytes;
  constexpr int shift = chunk_shift_for(bytes);
  const int lane = context.lane;
  const int warp = context.warp;
  const int halves = few_tokens_layout{run.tokens}.halves(warp) + lane * 128 + (lane & 7) * 16;
  const int token = 2 * (lane & 3);
  const bool is_live[] = {token < run.tokens, token + 8 < run.tokens};
  const int own_partials = run.partials + few_tokens_layout::in_partials(lane & 3, lane >> 2);
  TGRAPH_ROLLED
  for (int strip = run.first_strip; strip < run.strips; strip += run.teams) {
    const int chunk = strip * run.chunks + (run.place >> shift);
    const factored_fragments<Format> weights(context.acquire(chunk) + (run.place & ((1 << shift) - 1)) * bytes, lane);
    if constexpr (formats::quantised_format<Format>) context.release(chunk);  // It is all in registers.
    float totals[2][4] = {};
    TGRAPH_UNROLL
    for (int i = 0; i < 8; ++i) {
      const uint4 early = weights[2 * i];
      const uint4 late = weights[2 * i + 1];
      TGRAPH_UNROLL
      for (int group = 0; group < 2; ++group) {
        if (group == 1 && run.tokens <= 8) break;
        const uint4 x = at<uint4>(stage_memory() + group * 8 * 512, halves ^ 16 * i);
        multiply_add(totals[group], early, x.x, x.y);
        multiply_add(totals[group], late, x.z, x.w);
      }
    }
    if constexpr (!formats::quantised_format<Format>) context.release(chunk);
    if (owes_sync) context.sync();
    owes_sync = false;
    const auto partial = [&](int i) -> float2& {
      return at<float2>(stage_memory(), ((own_partials + strip * run.strip_bytes) ^ i % 2 * 64) +
                                            i / 2 * 4 * few_tokens_layout::pair_bytes);
    };
    const float2 factors[] = {at<float2>(stage_memory(), few_tokens_layout::factor(warp, token)),
                              at<float2>(stage_memory(), few_tokens_layout::factor(warp, token + 8))};
    float2 sums[4];
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = run.adds && is_live[i / 2] ? partial(i) : float2{};
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float* total = totals[i / 2] + i % 2 * 2;
      const float of_row = weights.factor(i % 2);
      sums[i] = {fmaf(total[0] * of_row, factors[i / 2].x, sums[i].x),
                 fmaf(total[1] * of_row, factors[i / 2].y, sums[i].y)};
      store_if(is_live[i / 2], partial(i), sums[i]);
    }
  }
}

/// A warp copies one tile of every token into shared memory.
TGRAPH_DEVICE void fetch_few_inputs(const projection_core& stage, consumer& context, int tile) {
  context.forget();
  constexpr int at_once = 8;
  const few_tokens_layout layout{context.tokens()};
  const int lane = context.lane;
  const float* start = few_input(stage, tile, 0);
  const auto own_factor = [&](int /*only*/) {
    return load_source{start + lane * few_input_floats + 128, lane < layout.tokens, false};
  };
  loads<float4, 1> factor;
  factor.issue(own_factor);
  TGRAPH_ROLLED
  for (int first = 0; first < layout.tokens; first += at_once) {
    const float* from = start + first * few_input_floats + 4 * lane;
    const int count = layout.tokens - first;
    auto halves = read<float4, at_once>(
        context, [&](int i) { return load_source{from + i * few_input_floats, i < count, false}; });
    const int to = layout.halves(context.warp) + first * 512 + (16 * lane ^ 16 * (lane >> 3));
    TGRAPH_UNROLL
    for (int i = 0; i < at_once; ++i)
      if (i < count) at<float4>(context.shared + i * 512, to ^ i % 2 * 64) = halves[i];
  }
  context.receive(factor, own_factor);
  if (lane < layout.tokens) {
    at<float>(context.shared, layout.factor(context.warp, lane)) = factor[0].x;
    float& squares = at<float>(context.shared, layout.squares(context.warp, lane));
    squares = tile < block_warps ? factor[0].y : squares + factor[0].y;
  }
  __syncwarp();
}

template <class Epilogues> struct few_tokens {
  using record = projection_core;

  static TGRAPH_DEVICE int units_at_once(const record& stage, int tokens) {
    return small_quotient(few_tokens_layout::all_partial_bytes, stage.most_matrices * stage.layout.sharing_warps() *
                                                                    few_tokens_layout{tokens}.partial_bytes());
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const few_tokens_layout layout{context.tokens()};
    const int tiles = stage.layout.column_tiles;
    TGRAPH_ROLLED
    for (int task = context.warp * context.blocks + context.block;
         context.runs_whole_step() && task < tiles * layout.tokens; task += block_warps * context.blocks)
      convert_few_input(stage, context, layout.tokens, task);

    const int window = stage.layout.sharing_warps();
    const int teams = small_quotient(block_warps, window);
    const int team = small_quotient(context.warp, window);
    const int place = context.warp - team * window;
    const int batch = units_at_once(stage, layout.tokens);
    int left = record::units_between(context.block, stage.units, context.blocks);
    bool owes_sync =
        false;  // A batch's partials may still be read. Waiting for that is put off until the next are ready.
    TGRAPH_ROLLED
    for (int first = context.block; left > 0; first += batch * context.blocks, left -= batch) {
      int next_strip = team;
      TGRAPH_ROLLED
      for (int start = 0; start < tiles; start += window) {
        const int width = lesser(window, tiles - start);
        const bool works = team < teams && place < width;

        if (works && (first == context.block || tiles > window)) fetch_few_inputs(stage, context, start + place);
        if (first == context.block && start == 0) context.mark();
        stage.for_each_run(
            first, lesser(left, batch), context.blocks,
            [&](const projection_branch& owner, int part, int skipped, int strips) TGRAPH_INLINE {
              const strip& weights = owner.first_strips[part];
              const int partials = layout.partials((skipped * stage.most_matrices + part) * window + place);
              const int strip_bytes = layout.partials(stage.most_matrices * window) - layout.partials(0);
              const few_tokens_run run{next_strip,    works ? strips : 0, teams,       place,    weights.chunks(width),
                                       layout.tokens, partials,           strip_bytes, start > 0};
              formats::supported::visit(weights.format, [&]<class Format>(Format) TGRAPH_INLINE {
                multiply_few<Format>(run, context, owes_sync);
              });
              next_strip += small_quotient(strips - next_strip + teams - 1, teams) * teams - strips;
              context.advance(strips * weights.chunks(width));
            });
      }
      if (owes_sync) context.sync();
      write(stage, context, first, lesser(left, batch));
      owes_sync = left > batch && tiles == window;
      if (!owes_sync) context.sync();
    }
  }

 private:
  /// Half a warp for each token of each unit.
  static TGRAPH_DEVICE void write(const record& stage, consumer& context, int first_unit, int count) {
    context.forget();
    const few_tokens_layout layout{context.tokens()};
    const int window = stage.layout.sharing_warps();
    const auto total = [&](int offset, int stride) {
      float sums[2] = {};
      TGRAPH_UNROLL
      for (int i = 0; i < block_warps; ++i)
        sums[i % 2] += i < window ? at<float>(context.shared, offset + i * stride) : 0;
      return sums[0] + sums[1];
    };
    TGRAPH_ROLLED
    for (int first = 0; first < count * layout.tokens; first += 2 * block_warps) {
      const int task = first + 2 * context.warp + (context.lane >> 4);
      const int index = lesser(small_quotient(task, layout.tokens), count - 1);
      context.token = task - index * layout.tokens;
      const bool is_live = context.token < layout.tokens;
      output_element<Epilogues> element(stage, context, is_live ? first_unit + index * context.blocks : stage.units);
      if (first == 0) context.sync();
      if (!__any_sync(all_lanes, is_live)) break;
      const int token = lesser(context.token, layout.tokens - 1);
      element.finish(
          stage, context, [&] { return total(layout.squares(0, token), layout.factor(1, 0)); },
          [&](int part) {
            return total(layout.partials((index * stage.most_matrices + part) * window) +
                             layout.in_partials(token >> 1, context.lane & 15) + (token & 1) * 4,
                         layout.partial_bytes());
          });
    }
  }
};

}  // namespace tgraph::gpu::detail
