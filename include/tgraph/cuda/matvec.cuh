#pragma once

#include <tgraph/cuda/copies.cuh>
#include <tgraph/cuda/projection_record.cuh>

namespace tgraph::gpu::detail {

/// A projection of one token. Block b owns units b, b + blocks and so on, and its warps take their tiles in turn.
template <std::derived_from<ops::projection> Op> struct matvec {
  using record = projection_record<Op>;
  using branches = typename record::branches;

  /// A block spreads its share over the whole stage's time, so that uneven shares keep the total steady.
  static TGRAPH_DEVICE void stream(const record& stage, auto& producer) {
    const int units = stage.units;
    const int tiles = stage.layout.column_tiles;
    if (Op::is_normed && producer.block == 0) prefetch_to_l2(stage.input.gain, round_up(stage.input.columns * 4, 16));
    if (producer.block >= units) return;
    const float sharers = __fdividef(units, ceilf(__fdividef(units - producer.block - 0.5F, producer.blocks)));
    TGRAPH_ROLLED
    for (int unit = producer.block; unit < units ; unit += producer.blocks) {
      const int branch = stage.branch_of(unit);
      TGRAPH_ROLLED
      for (int part = 0; part < branches::matrices_of(branch); ++part) {
        const strip next = stage.strip_of(unit, branch, part);
        TGRAPH_ROLLED
        for (int first = 0; first < tiles; first += 1 << next.chunk_shift) {
          const int count = lesser(1 << next.chunk_shift, tiles - first);
          producer.send({next.data + first * next.tile_bytes, nullptr, count * next.tile_bytes, count}, sharers);
        }
      }
    }
  }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const int units = stage.units;
    if (context.block >= units) return;  // It must not wait for the input: it has nothing to give in return.
    const matvec_layout layout = stage.layout;
    const int stride = layout.units_at_once * context.blocks;
    const auto own_unit = [&](int first) { return context.warp < layout.units_at_once ? first + context.warp * context.blocks : units; };

    epilogue own(stage, context, own_unit(context.block));
    context.mark(2);
    if (layout.has_plain_input) {
      read_input<Op::is_normed ? 1 : 4, true>(stage.input, layout, context);
    } else {
      read_input<1, false>(stage.input, layout, context);
    }
    context.mark(3);
    context.sync();
    context.mark();

    int next_tile = context.warp;
    TGRAPH_ROLLED
    for (int first = context.block;;) {
      float* partials = &at<float>(context.shared, layout.partials_offset);
      const int unit_floats = branches::most_matrices * layout.sharing_warps() * formats::tile_rows;
      float* to = partials;
      TGRAPH_ROLLED
      for (int unit = first; unit < lesser(units, first + stride); unit += context.blocks, to += unit_floats) {
        const int branch = stage.branch_of(unit);
        TGRAPH_ROLLED
        for (int part = 0; part < branches::matrices_of(branch); ++part)
          multiply(stage.strip_of(unit, branch, part), layout, context, next_tile, to + part * layout.sharing_warps() * formats::tile_rows);
      }
      context.mark(4);
      context.sync();
      context.mark(5);
      if (own.unit < units) own.finish(stage, context, partials + context.warp * unit_floats, layout.sharing_warps());
      first += stride;
      if (first >= units) break;
      own = epilogue(stage, context, own_unit(first));
      context.sync();
    }
    context.sync();
  }

 private:
  /// Applies the gain and converts. The rest of the norm is one factor, which is left to the epilogue.
  template <int TilesAtOnce, bool IsPlain>
  static TGRAPH_DEVICE void read_input(const projection_input& input, const matvec_layout& layout, auto& context) {
    const int columns = input.columns;
    const float* start = input.x.row(context.token);
    float squares = 0;
    TGRAPH_ROLLED
    for (int first = context.warp; first < layout.column_tiles; first += TilesAtOnce * block_warps) {
      const auto column = [&](int i) { return (first + i / 2 * block_warps) * 256 + i % 2 * 128 + context.lane * 4; };
      float4 gains[2] = {};
      TGRAPH_UNROLL
      for (int i = 0; i < 2; ++i)
        if (Op::is_normed && column(i) < columns) gains[i] = load_constant(input.gain + column(i));

      loads<float4, 2 * TilesAtOnce> x;
      if constexpr (IsPlain) {
        x = read<float4, 2 * TilesAtOnce>(context, [&](int i) { return load_source{start + column(i), column(i) < columns, false}; });
      } else {
        TGRAPH_ROLLED
        for (int i = 0; i < 8; ++i) {  // Rolled to keep this rare path small, and so shifted in rather than indexed.
          const int index = column(i / 4) + i % 4;
          const float next = read<float, 1>(context, [&](int) { return source_in(input.x, context.token, index, index < columns); })[0];
          x = {{{x[0].y, x[0].z, x[0].w, x[1].x}, {x[1].y, x[1].z, x[1].w, next}}};
        }
      }

      TGRAPH_UNROLL
      for (int i = 0; i < TilesAtOnce; ++i) {
        const int tile = first + i * block_warps;
        if (i > 0 && tile >= layout.column_tiles) break;
        float4 early = x[2 * i];
        float4 late = x[2 * i + 1];
        if constexpr (Op::is_normed) {
          squares += sum(early * early) + sum(late * late);
          early = early * gains[0];
          late = late * gains[1];
        }
        if (layout.float_offset > matvec_layout::coded_offset)
          store_coded_inputs(context.shared + matvec_layout::coded_offset + tile * coded_input_bytes, early, late, context.lane);
        if (layout.partials_offset > layout.float_offset)
          store_float_inputs(context.shared + layout.float_offset + tile * float_input_bytes, early, late, context.lane);
      }
    }
    if constexpr (Op::is_normed) {
      squares = warp_sum(squares);
      if (context.lane == 0) at<float>(context.shared, 4 * context.warp) = squares;
    }
  }

  /// This warp's tiles of a strip, starting at `next_tile`, which then moves on to the next strip.
  static TGRAPH_DEVICE void multiply(const strip& weights, const matvec_layout& layout, auto& context, int& next_tile, float* partials) {
    const int tiles = layout.column_tiles;
    const int lane = context.lane;
    if (next_tile < tiles) {
      float totals[2] = {};
      TGRAPH_ROLLED
      for (int tile = next_tile; tile < tiles; tile += block_warps) {
        const int chunk = tile >> weights.chunk_shift;
        const int first = chunk << weights.chunk_shift;
        const byte* from = context.acquire(chunk) + (tile - first) * weights.tile_bytes;
        formats::supported::visit(weights.format, [&]<class Format>(Format) {
          const int offset = formats::float_format<Format> ? layout.float_offset + tile * float_input_bytes : matvec_layout::coded_offset + tile * coded_input_bytes;
          add_tile<Format>(from, context.shared + offset, totals, lane);
        });
        context.release(chunk);
      }
      const bool is_odd = (lane & 1) != 0;  // Even lanes collect row g, and odd ones row g + 8.
      float total = (is_odd ? totals[1] : totals[0]) + exchange(is_odd ? totals[0] : totals[1], 1);
      total += exchange(total, 2);
      if ((lane & 2) == 0) partials[next_tile * formats::tile_rows + (lane >> 2) + 8 * is_odd] = total;
    }
    context.advance(((tiles - 1) >> weights.chunk_shift) + 1);
    next_tile = (next_tile - tiles) & (block_warps - 1);
  }

  /// A warp for each unit, and two lanes for each row. Its other operands are asked for before the products start.
  struct epilogue {
    int unit;
    loads<float, greater(branches::most_extras, 1)> extras;
    float biases[branches::most_matrices];

    TGRAPH_DEVICE epilogue(const record& stage, const auto& context, int own_unit) : unit(own_unit) {
      if (unit >= stage.units) return;
      const int branch = stage.branch_of(unit);
      const int row = stage.first_row_of(unit, branch) + (context.lane & 15);
      if constexpr (branches::extras > 0) extras.issue(sources(stage, context, branch, row));
      TGRAPH_UNROLL
      for (int i = 0; i < branches::most_matrices; ++i) {
        const float* bias = i < branches::matrices_of(branch) ? stage.matrices[branches::first_matrix(branch) + i].bias : nullptr;
        biases[i] = bias != nullptr && row < stage.rows_of(branch) ? bias[row] : 0;
      }
    }

    static TGRAPH_DEVICE auto sources(const record& stage, const auto& context, int branch, int row) {
      return [&stage, &context, branch, row](int i) {
        const bool exists = i < branches::extras_of(branch);
        return source_in(stage.extras[exists ? branches::first_extra(branch) + i : 0], context.token, row, exists && row < stage.rows_of(branch));
      };
    }

    /// The fixed order of the sums keeps results reproducible.
    TGRAPH_DEVICE void finish(const record& stage, auto& context, const float* partials, int terms) {
      const int branch = stage.branch_of(unit);
      const int row = stage.first_row_of(unit, branch) + (context.lane & 15);
      float scale = 1;
      if constexpr (Op::is_normed) {
        const float4* squares = &at<float4>(context.shared, 0);
        scale = rsqrtf(__fdividef(sum((squares[0] + squares[1]) + (squares[2] + squares[3])), stage.input.columns) + stage.input.epsilon);
      }
      float products[branches::most_matrices];
      TGRAPH_UNROLL
      for (int part = 0; part < branches::most_matrices; ++part) {
        float sums[2] = {};
        TGRAPH_UNROLL
        for (int i = 0; i < block_warps / 2; ++i)
          if (2 * i + (context.lane >> 4) < terms) sums[i % 2] += partials[(part * terms + 2 * i) * formats::tile_rows + context.lane];
        products[part] = fmaf(warp_sum<16>(sums[0] + sums[1]), scale, biases[part]);
      }
      if constexpr (branches::extras > 0) context.receive(extras, sources(stage, context, branch, row));
      const float result = branches::finish(branch, products, extras.values);
      if (context.lane < 16 && row < stage.rows_of(branch)) context.write(stage.outputs[branch], row, result);
    }
  };
};

}  // namespace tgraph::gpu::detail
