#pragma once

#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/decode/output_element.cuh>
#include <tgraph/cuda/matmul/decode/panel_table.cuh>
#include <tgraph/cuda/matmul/decode/spread_rows.cuh>
#include <tgraph/cuda/matmul/decode/tile_dot.cuh>

namespace tgraph::gpu::detail {

/// A projection of one token. A block's warps take its tiles in turn. Whatever can be done before the input arrives is.
template <class Epilogues> struct gemv {
  static TGRAPH_DEVICE void run(const projection_core& stage, consumer& context) {
    if (Epilogues::has_experts && spread_rows::are_taken(stage, context)) return run_spread(stage, context);
    if (context.block >= stage.units) return;
    const gemv_layout& layout = stage.layout;
    // Among the epilogues. The last warps have the fewest tiles, but a sum's biases start with a trip to L2, for which
    // only warps that had no epilogue in the stage before have the time.
    const bool is_early = Epilogues::has_experts && stage.is_weighted && stage.has_expert_biases;
    const int place = is_early ? context.warp : block_warps - 1 - context.warp;
    TGRAPH_ROLLED
    for (int first = context.block; first < stage.units; first += layout.units_at_once * context.blocks) {
      const int count =
          lesser(projection_core::units_between(first, stage.units, context.blocks), layout.units_at_once);
      output_element<Epilogues> own(stage, context, first + place * context.blocks, place < count);
      const panel_table table(stage, context, first, count);
      int panel = context.warp * layout.inverse_tiles >> 16;
      int tile = context.warp - panel * layout.column_tiles;
      if (first == context.block) read_input(stage, context);
      if (place < count) own.prepare(stage, context, context.lane < 16);
      if (first == context.block) {
        layout.shares_input || context.tokens() > 1 ? context.sync() : __syncwarp();
        context.mark();
      }

      TGRAPH_ROLLED
      while (panel < table.panels) {
        const panel_table::run next = table.from(panel, layout);
        int passed = next.panels;
        formats::tiled_formats::visit(next.format, [&]<class Format>(Format) TGRAPH_INLINE {
          passed = multiply<Format>(next, layout, context, tile);
        });
        panel += passed;
      }
      context.advance(table.chunks);
      finishing ready{};
      if (place < count) ready = start_finishing(stage, context, own, place);
      context.sync();

      // The other warps go on to poll for the next stage's input as soon as the partials have been read.
      if (place < count) {
        finish(context, own, ready);
        context.sync_among(count);
      } else {
        context.wait_until_free();
      }
    }
  }

 private:
  struct finishing {
    typename output_element<Epilogues>::scaling scaling;
    int first;      ///< Where this lane's first partial sum is.
    int to_second;  ///< From there to the second matrix's. 0 if there is none.
    int terms;      ///< This lane adds every other one of so many.
  };

  static TGRAPH_DEVICE void run_spread(const projection_core& stage, consumer& context) {
    context.forget();
    const spread_rows rows(stage, context);
    if (rows.unit() >= stage.units) return;
    if (context.warp < block_warps - 1) {
      keep_squares(context, rows.multiply(context));
      context.sync();
      context.mark();
      return context.wait_until_free();
    }
    output_element<Epilogues> own(stage, context, rows.unit());
    own.prepare(stage, context, rows.has(context.lane));
    keep_squares(context, 0);
    context.sync();
    finish(context, own, start_finishing(stage, context, own, 0));
  }

  static TGRAPH_DEVICE void read_input(const projection_core& stage, consumer& context) {
    if (Epilogues::has_prologues && stage.has_prologue) {
      if constexpr (Epilogues::has_prologues) make_input(stage, context);
    } else if (!stage.layout.has_plain_input) {
      read_tiles<1, false>(stage, context);
    } else if (stage.input.gain != nullptr || stage.layout.column_tiles <= block_warps) {
      read_tiles<1, true>(stage, context);
    } else {
      read_tiles<4, true>(stage, context);
    }
  }

  static TGRAPH_DEVICE void make_input(const projection_core& stage, consumer& context) {
    context.forget();
    const gemv_layout& layout = stage.layout;
    float4 gains[2];
    read_gains(stage.input, held_column<prologue_runs>(context, 0), gains);
    auto x = Epilogues::run_prologue(record_queue(context.arguments).acquire(context.stage - 1), context,
                                     &at<float>(context.shared, layout.partials_offset));
    float squares = 0;
    if (context.warp < layout.column_tiles)
      squares = convert(layout, context, context.warp, x[0], x[1], stage.input.gain != nullptr, gains);
    keep_squares(context, squares);
  }

  static TGRAPH_DEVICE void read_gains(const projection_input& input, int column, float4 (&gains)[2]) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2; ++i)
      gains[i] = input.gain != nullptr && column + 128 * i < input.columns
                     ? load_constant(input.gain + column + 128 * i)
                     : float4{};
  }

  /// Applies the gains, if there are any. The rest of the norm is one factor, which is left to the epilogue, so this
  /// returns the lane's sum of squares.
  static TGRAPH_DEVICE float convert(const gemv_layout& layout, const consumer& context, int tile, float4 early,
                                     float4 late, bool is_normed, const float4 (&gains)[2]) {
    float squares = 0;
    if (is_normed) {
      squares = sum(early * early) + sum(late * late);
      early = early * gains[0];
      late = late * gains[1];
    }
    if (layout.float_offset > gemv_layout::coded_offset)
      store_coded_inputs(context.shared + gemv_layout::coded_offset + tile * coded_input_bytes, early, late,
                         context.lane);
    if (layout.partials_offset > layout.float_offset)
      store_float_inputs(context.shared + layout.float_offset + tile * float_input_bytes, early, late, context.lane);
    return squares;
  }

  static TGRAPH_DEVICE void keep_squares(const consumer& context, float squares) {
    squares = warp_sum(squares);
    if (context.lane == 0) at<float>(context.shared, 4 * context.warp) = squares;
  }

  template <int TilesAtOnce, bool IsPlain>
  static TGRAPH_DEVICE void read_tiles(const projection_core& stage, consumer& context) {
    context.forget();
    const projection_input& input = stage.input;
    const gemv_layout layout = stage.layout;
    const bool is_weighted = Epilogues::has_experts && stage.is_weighted;
    loads<float, 1> weight{};
    if (is_weighted) weight.issue(weight_sources(stage, context));
    const bool is_normed = TilesAtOnce == 1 && input.gain != nullptr;
    const int columns = input.columns;
    const bool is_stacked = Epilogues::has_stacks && stage.is_stacked;
    const float* start =
        input.x.row(context.token) + (is_stacked ? experts_of(stage).place_in_stack(context.block) * columns : 0);
    float squares = 0;
    TGRAPH_ROLLED
    for (int first = context.warp; first < layout.column_tiles; first += TilesAtOnce * block_warps) {
      const auto column = [&](int i) { return (first + i / 2 * block_warps) * 256 + i % 2 * 128 + context.lane * 4; };
      float4 gains[2] = {};
      if (TilesAtOnce == 1) read_gains(input, column(0), gains);

      loads<float4, 2 * TilesAtOnce> x{};
      if constexpr (IsPlain) {
        int places[TilesAtOnce];  // In a sum, each expert's columns fill whole tiles.
        int left[TilesAtOnce];
        TGRAPH_UNROLL
        for (int i = 0; i < TilesAtOnce; ++i) {
          places[i] = column(2 * i);
          left[i] = columns - places[i];
          if (Epilogues::has_experts && stage.has_padded_inputs)
            experts_of(stage).skip_padding(first + i * block_warps, places[i], left[i]);
        }
        x = read<float4, 2 * TilesAtOnce>(context, [&](int i) {
          return load_source{start + places[i / 2] + i % 2 * 128, i % 2 * 128 < left[i / 2], false};
        });
      } else {
        TGRAPH_ROLLED
        for (int i = 0; i < 8; ++i) {  // Rolled to keep this rare path small, and so shifted in rather than indexed.
          const int index = column(i / 4) + i % 4;
          const bool exists = index < columns && !(is_weighted && experts_of(stage).is_padding(index));
          const float next =
              read<float, 1>(context, [&](int) { return source_in(input.x, context.token, index, exists); })[0];
          x = {{{x[0].y, x[0].z, x[0].w, x[1].x}, {x[1].y, x[1].z, x[1].w, next}}};
        }
      }

      if (is_weighted && first == context.warp) context.receive(weight, weight_sources(stage, context));
      TGRAPH_UNROLL
      for (int i = 0; i < TilesAtOnce; ++i) {
        const int tile = first + i * block_warps;
        if (i > 0 && tile >= layout.column_tiles) break;
        float4 early = x[2 * i];
        float4 late = x[2 * i + 1];
        if (is_weighted) {
          const float factor = __shfl_sync(all_lanes, weight[0], small_quotient(tile, experts_of(stage).column_tiles));
          early = early * factor;
          late = late * factor;
        }
        squares += convert(layout, context, tile, early, late, is_normed, gains);
      }
    }
    if (is_normed) keep_squares(context, squares);
  }

  /// This warp's tiles of a run, from `tile` of its first panel. Moves `tile` on, and returns how many panels it
  /// passed.
  template <formats::weight_format Format>
  static TGRAPH_DEVICE int multiply(panel_table::run run, const gemv_layout& layout, consumer& context, int& tile) {
    constexpr int tile_bytes = formats::tile<Format>::bytes;
    constexpr int shift = chunk_shift_for(tile_bytes);
    context.forget();
    const int tiles = layout.column_tiles;
    const int chunks = ((tiles - 1) >> shift) + 1;
    const int lane = context.lane;
    run.partials += 4 * ((lane >> 2) + 8 * (lane & 1));  // Even lanes collect row g, and odd ones row g + 8.

    int panel = 0;
    const int panels_a_round = block_warps * layout.inverse_tiles >> 16;
    const int tiles_a_round = block_warps - panels_a_round * tiles;
    float totals[2] = {};
    [[maybe_unused]] lane_inputs x{};
    bool has_moved = true;
    TGRAPH_ROLLED
    do {
      const int chunk = run.first_chunk + panel * chunks + (tile >> shift);
      const auto weights = [&] { return context.acquire(chunk) + (tile & ((1 << shift) - 1)) * tile_bytes; };
      if constexpr (!formats::compressed_format<Format>) {
        add_tile<Format>(weights(), context.shared + layout.float_offset + tile * float_input_bytes, totals, lane);
      } else {
        if (has_moved) x.read(context.shared + gemv_layout::coded_offset + tile * coded_input_bytes, lane & 3);
        add_tile<Format>(weights(), x, totals, lane, context.arguments.layout.codebooks);
      }
      context.release(chunk);
      if (tile + block_warps >= tiles) {
        const float total = warp_sum<2, 2>(fold(totals[0], totals[1], 1));
        if ((lane & 2) == 0)
          at<float>(context.shared, run.partials + panel * layout.unit_bytes +
                                        (tile & (block_warps - 1)) * formats::tile_rows * 4) = total;
        totals[0] = totals[1] = 0;
      }
      tile += tiles_a_round;
      panel += panels_a_round + (tile >= tiles);
      tile -= tile >= tiles ? tiles : 0;
      has_moved = tiles_a_round != 0;
    } while (panel < run.panels);
    return panel;
  }

  /// Every instruction between the last product and its result delays all blocks, so these are worked out before.
  static TGRAPH_DEVICE finishing start_finishing(const projection_core& stage, consumer& context,
                                                 output_element<Epilogues>& own, int place) {
    context.forget();
    if (Epilogues::has_experts && stage.is_weighted && stage.has_expert_biases) own.weigh_biases(context);
    const float4* squares = &at<float4>(context.shared, 0);
    const int terms = stage.layout.sharing_warps();
    finishing ready{own.scaling_for(stage, sum((squares[0] + squares[1]) + (squares[2] + squares[3]))),
                    stage.layout.partials_offset + place * stage.layout.unit_bytes + 4 * context.lane,
                    stage.most_matrices > 1 ? 4 * terms * formats::tile_rows : 0, terms - (context.lane >> 4)};
    make_opaque(ready.first, ready.terms);
    make_opaque(ready.scaling.factors[0], ready.scaling.factors[1]);
    return ready;
  }

  /// A warp for each unit, and two lanes for each row. The fixed order of the sums keeps results reproducible.
  static TGRAPH_DEVICE void finish(consumer& context, const output_element<Epilogues>& own, const finishing& ready) {
    const auto half_of_product = [&](int start) {
      // Past the end it reads the last term, with no weight. A predicate for each would spill.
      float sums[2] = {};
      TGRAPH_UNROLL
      for (int i = 0; i < block_warps / 2; ++i)
        sums[i % 2] = fmaf(at<float>(context.shared, start + 4 * formats::tile_rows * min(2 * i, ready.terms - 1)),
                           __saturatef(static_cast<float>(ready.terms) - 2.0F * i), sums[i % 2]);
      return sums[0] + sums[1];
    };
    const float first = half_of_product(ready.first);
    const float second = ready.to_second != 0 ? half_of_product(ready.first + ready.to_second) : 0;
    context.leave_shared_memory();
    own.finish(context, ready.scaling, {warp_sum<16>(first), warp_sum<16>(second)});
  }
};

}  // namespace tgraph::gpu::detail
