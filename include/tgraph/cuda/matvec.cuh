#pragma once

#include <tgraph/cuda/projection_record.cuh>

namespace tgraph::gpu::detail {

/// A projection of one token. A block's warps take its tiles in turn.
template <std::derived_from<ops::projection> Op> struct matvec {
  using record = projection_record<Op>;
  using branches = typename record::branches;

  static TGRAPH_DEVICE void stream(const record& stage, auto& producer) { stage.stream(producer, stage.layout.units_at_once, stage.layout.column_tiles); }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const int units = stage.units;
    if (context.block >= units) return;  // It must not wait for the input: it has nothing to give in return.
    const matvec_layout layout = stage.layout;
    const int stride = layout.units_at_once * context.blocks;
    const int place = block_warps - 1 - context.warp;  // The last warps have the fewest tiles.
    const auto own_unit = [&](int first) { return place < layout.units_at_once ? first + place * context.blocks : units; };

    epilogue own(stage, context, own_unit(context.block));
    context.mark(2);
    int left = record::units_between(context.block, units, context.blocks);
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
      stage.for_each_run(first, lesser(left, layout.units_at_once), context.blocks, [&](int branch, int part, int skipped, int strips) {
        const strip& weights = stage.first_strips[branches::first_matrix(branch) + part];
        float* to = partials + skipped * unit_floats + part * layout.sharing_warps() * formats::tile_rows;
        formats::supported::visit(weights.format, [&]<class Format>(Format) { multiply<Format>(strips, layout, context, next_tile, to, unit_floats); });
        next_tile = (next_tile - strips * layout.column_tiles) & (block_warps - 1);
      });
      context.mark(4);
      context.sync();
      context.mark(5);
      if (own.unit < units) own.finish(stage, context, partials + place * unit_floats, layout.sharing_warps());
      first += stride;
      left -= layout.units_at_once;
      if (left <= 0) break;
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

      loads<float4, 2 * TilesAtOnce> x{};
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

  /// This warp's tiles of some strips of one matrix, counted through all of them from `first_tile`.
  template <formats::weight_format Format>
  static TGRAPH_DEVICE void multiply(int strips, const matvec_layout& layout, auto& context, int first_tile, float* partials, int strip_floats) {
    constexpr int tile_bytes = formats::tile<Format>::bytes;
    constexpr int shift = chunk_shift_for(tile_bytes);
    constexpr bool takes_floats = formats::float_format<Format>;
    const byte* inputs = context.shared + (takes_floats ? layout.float_offset : matvec_layout::coded_offset);
    const int tiles = layout.column_tiles;
    const int chunks = ((tiles - 1) >> shift) + 1;
    const int lane = context.lane;
    const bool is_odd = (lane & 1) != 0;  // Even lanes collect row g, and odd ones row g + 8.

    int strip = first_tile < tiles ? 0 : small_quotient(first_tile, tiles);
    int tile = first_tile - strip * tiles;
    float totals[2] = {};
    TGRAPH_ROLLED
    while (strip < strips) {
      const int chunk = strip * chunks + (tile >> shift);
      add_tile<Format>(context.acquire(chunk) + (tile & ((1 << shift) - 1)) * tile_bytes,
                       inputs + tile * (takes_floats ? float_input_bytes : coded_input_bytes), totals, lane);
      context.release(chunk);
      if (tile + block_warps >= tiles) {
        float total = (is_odd ? totals[1] : totals[0]) + exchange(is_odd ? totals[0] : totals[1], 1);
        total += exchange(total, 2);
        if ((lane & 2) == 0) partials[strip * strip_floats + (tile & (block_warps - 1)) * formats::tile_rows + (lane >> 2) + 8 * is_odd] = total;
        totals[0] = totals[1] = 0;
      }
      tile += layout.tiles_a_round;
      strip += layout.strips_a_round + (tile >= tiles);
      tile -= tile >= tiles ? tiles : 0;
    }
    context.advance(strips * chunks);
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
        scale = rsqrtf(sum((squares[0] + squares[1]) + (squares[2] + squares[3])) * reciprocal(stage.input.columns) + stage.input.epsilon);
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
