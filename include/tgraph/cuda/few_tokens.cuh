#pragma once

#include <tgraph/cuda/matmul_input.cuh>
#include <tgraph/cuda/matmul_output.cuh>
#include <tgraph/cuda/stage_kernel.cuh>
#include <tgraph/cuda/tile_fragments.cuh>

namespace tgraph::gpu::detail {

/// A projection of up to 16 tokens, which reads the weights once. Columns are taken in windows of a tile for each warp.
/// A warp converts its own tile of inputs, and keeps it for all the strips. Warps form teams if rows are short.
template <std::derived_from<ops::projection> Op> struct few_tokens {
  using branches = typename parameters<Op>::branches;
  static constexpr int most_tokens = 16;
  static constexpr int partial_floats = 8 * formats::tile_rows;

  /// Shared memory holds each warp's sums of squares, its inputs for tokens from 8 on, and its part of each product.
  struct record : projection_record<Op> {
    static constexpr int inputs_offset = block_warps * most_tokens * sizeof(float);

    int tokens;
    int groups;
    int window;
    int partials_offset;
    int units_at_once;

    record(const projection_record<Op>& stage, int count, const card& card)
        : projection_record<Op>(stage), tokens(count), groups(divide_up(count, 8)), window(stage.layout.sharing_warps()),
          partials_offset(inputs_offset + (groups - 1) * block_warps * matmul_input::group_bytes) {
      const int spare = lesser(64 << 10, card.shared_bytes - ring_offset(partials_offset) - 3 * chunk_bytes);
      units_at_once = greater(1, lesser(spare / unit_bytes(), divide_up(stage.units, card.multiprocessors)));
    }

    TGRAPH_HOST_DEVICE int strip_floats() const { return window * groups * partial_floats; }
    int unit_bytes() const { return branches::most_matrices * strip_floats() * sizeof(float); }
    int shared_bytes() const { return partials_offset + units_at_once * unit_bytes(); }
  };

  static TGRAPH_DEVICE void stream(const record& stage, auto& producer) { stage.stream(producer, stage.units_at_once, stage.window); }

  static TGRAPH_DEVICE void run(const record& stage, kernel_context& context) {
    const int tiles = stage.layout.column_tiles;
    const int teams = small_quotient(block_warps, stage.window);
    const int team = small_quotient(context.warp, stage.window);
    const int place = context.warp - team * stage.window;
    warp_inputs inputs;
    int left = record::units_between(context.block, stage.units, context.blocks);
    TGRAPH_ROLLED
    for (int first = context.block; left > 0; first += stage.units_at_once * context.blocks, left -= stage.units_at_once) {
      const int count = lesser(left, stage.units_at_once);
      int next_strip = team;  // Teams take strips in turn, through all the matrices.
      TGRAPH_ROLLED
      for (int start = 0; start < tiles; start += stage.window) {
        const int width = lesser(stage.window, tiles - start);
        const bool works = team < teams && place < width;
        if (works && (first == context.block || tiles > stage.window)) inputs.read(stage, context, start + place);
        stage.for_each_run(first, count, context.blocks, [&](int branch, int part, int skipped, int strips) {
          const strip& weights = stage.first_strips[branches::first_matrix(branch) + part];
          const int chunks = ((width - 1) >> weights.chunk_shift) + 1;
          formats::supported::visit(weights.format, [&]<class Format>(Format) {
            constexpr int bytes = formats::tile<Format>::bytes;
            constexpr int shift = chunk_shift_for(bytes);
            TGRAPH_ROLLED
            for (; works && next_strip < strips; next_strip += teams) {
              const int chunk = next_strip * chunks + (place >> shift);
              float* to = partials_of(stage, context, skipped + next_strip, part) + place * stage.groups * partial_floats;
              inputs.multiply(tile_fragments<Format>(context.acquire(chunk) + (place & ((1 << shift) - 1)) * bytes, context.lane), stage, context, to, start > 0);
              context.release(chunk);
            }
          });
          next_strip -= strips;
          context.advance(strips * chunks);
        });
      }
      context.sync();
      write(stage, context, first, count);
      context.sync();
    }
  }

 private:
  static TGRAPH_DEVICE float* partials_of(const record& stage, const kernel_context& context, int unit, int part) {
    return &at<float>(context.shared, stage.partials_offset) + (unit * branches::most_matrices + part) * stage.strip_floats();
  }

  /// Lane (g, t) holds columns 64t to 64t + 63 of token g as halves, scaled to fit.
  struct warp_inputs {
    uint4 halves[8];
    float2 factors[2];  ///< Which undo that for this lane's products: tokens 2t and 2t + 1 of each group.

    static TGRAPH_DEVICE uint4* later_halves(const kernel_context& context) {
      return &at<uint4>(context.shared, record::inputs_offset + context.warp * matmul_input::group_bytes) + context.lane;
    }

    TGRAPH_DEVICE void read(const record& stage, const kernel_context& context, int tile) {
      TGRAPH_ROLLED
      for (int group = stage.groups - 1; group >= 0; --group) {
        factors[1] = factors[0];
        convert(stage, context, tile, 8 * group + (context.lane >> 2));
        TGRAPH_UNROLL
        for (int i = 0; i < 8; ++i)
          if (group > 0) later_halves(context)[32 * i] = halves[i];
      }
    }

    TGRAPH_DEVICE void convert(const record& stage, const kernel_context& context, int tile, int token) {
      const int first = tile * formats::tile_columns + 64 * (context.lane & 3);
      const int count = token < stage.tokens ? stage.input.columns - first : 0;
      const auto* from = reinterpret_cast<const float4*>(stage.input.x.row(token) + first);
      float4 x[16];
      TGRAPH_UNROLL
      for (int i = 0; i < 16; ++i) x[i] = 4 * i < count ? __ldca(from + i) : float4{};
      float squares = 0;
      float largest = 1e-30F;
      TGRAPH_UNROLL
      for (int i = 0; i < 16; ++i) {
        if (Op::is_normed && 4 * i < count) {
          squares += sum(x[i] * x[i]);
          x[i] = x[i] * __ldg(reinterpret_cast<const float4*>(stage.input.gain + first) + i);
        }
        largest = fmaxf(largest, largest_magnitude(x[i]));
      }
      const float factor = warp_max<1, 2>(largest) * (1 / largest_scaled_input);
      const float scale = reciprocal(factor);
      TGRAPH_UNROLL
      for (int i = 0; i < 8; ++i) {
        const float4 a = x[2 * i] * scale;
        const float4 b = x[2 * i + 1] * scale;
        halves[i] = {pack_halves(a.x, a.z), pack_halves(a.y, a.w), pack_halves(b.x, b.z), pack_halves(b.y, b.w)};
      }
      factors[0] = {__shfl_sync(all_lanes, factor, 8 * (context.lane & 3)), __shfl_sync(all_lanes, factor, 8 * (context.lane & 3) + 4)};
      if constexpr (Op::is_normed) {
        squares = warp_sum<1, 2>(squares);
        float& total = at<float>(context.shared, 4 * (context.warp * most_tokens + token));
        if ((context.lane & 3) == 0) total = tile < block_warps ? squares : total + squares;
      }
    }

    TGRAPH_DEVICE void multiply(const auto& weights, const record& stage, const kernel_context& context, float* to, bool adds) const {
      float totals[2][4] = {};
      TGRAPH_UNROLL
      for (int i = 0; i < 8; ++i) {
        const uint4 early = weights[2 * i];
        const uint4 late = weights[2 * i + 1];
        multiply_add(totals[0], early, halves[i].x, halves[i].y);
        multiply_add(totals[0], late, halves[i].z, halves[i].w);
        if (stage.groups == 1) continue;
        const uint4 later = later_halves(context)[32 * i];
        multiply_add(totals[1], early, later.x, later.y);
        multiply_add(totals[1], late, later.z, later.w);
      }
      const int t = context.lane & 3;
      TGRAPH_UNROLL
      for (int i = 0; i < 8; ++i) {
        if (i == 4 && stage.groups == 1) break;
        float& partial = to[i / 4 * partial_floats + i % 2 * 64 + t * 16 + ((i / 2 % 2) ^ (t >> 1)) * 8 + (context.lane >> 2)];  // Spread over the banks.
        partial = fmaf(totals[i / 4][i % 4], i % 2 == 0 ? factors[i / 4].x : factors[i / 4].y, adds ? partial : 0);
      }
    }
  };

  /// A thread for each result.
  static TGRAPH_DEVICE void write(const record& stage, const kernel_context& context, int first_unit, int count) {
    const int in_unit = threadIdx.x & (stage.groups * partial_floats - 1);
    const int t = in_unit >> 4 & 3;
    const int token = in_unit / partial_floats * 8 + 2 * t + (in_unit >> 6 & 1);
    if (token >= stage.tokens) return;
    const auto total = [&](const float* terms, int stride) {
      float sums[2] = {};
      TGRAPH_UNROLL
      for (int i = 0; i < block_warps; ++i) sums[i % 2] += i < stage.window ? terms[i * stride] : 0;
      return sums[0] + sums[1];
    };
    const float factor = Op::is_normed ? rsqrtf(total(&at<float>(context.shared, 4 * token), most_tokens) * reciprocal(stage.input.columns) + stage.input.epsilon) : 1;
    TGRAPH_ROLLED
    for (int index = threadIdx.x / partial_floats >> (stage.groups - 1); index < count; index += block_threads / partial_floats >> (stage.groups - 1)) {
      const output_row<Op> row(stage, first_unit + index * context.blocks, (in_unit & 15) ^ (t >> 1) * 8);
      if (row.exists)
        row.write(token, factor, [&](int part) { return total(partials_of(stage, context, index, part) + in_unit, stage.groups * partial_floats); }, row.read(token));
    }
  }
};

}  // namespace tgraph::gpu::detail
