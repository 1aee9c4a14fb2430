#pragma once

#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/records.hpp>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

namespace tgraph::gpu::detail {

/// Steps of any length run it in the step kernel, so that the code for all the formats exists once.
template <operation Op>
  requires std::same_as<Op, ops::head_matmul>
struct body<Op> {
  using record = detail::record<Op>;
  static constexpr bool takes_all_tokens = true;

  static void launch(const record& /*stage*/, const launcher& launch) {
    launch.in_step_kernel(launch.gpu.multiprocessors, 0);
  }

  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    for_each_task(stage, producer, [&](const head_task& task) TGRAPH_INLINE {
      const byte* start = stage.weights.data + std::size_t{1} * (task.head * (stage.rows >> 4) + task.first_unit) *
                                                   (stage.column_tiles * stage.tile_bytes);
      const int tiles = task.units * stage.column_tiles;
      TGRAPH_ROLLED
      for (int tile = 0; tile < tiles; tile += 1 << stage.chunk_shift) {
        const int count = lesser(1 << stage.chunk_shift, tiles - tile);
        producer.send({start + tile * stage.tile_bytes, nullptr, count * stage.tile_bytes, count}, producer.blocks);
      }
    });
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    for_each_task(stage, context, [&](const head_task& task) TGRAPH_INLINE {
      context.forget();
      if (task.first_unit == 0) copy_others(stage, context, task);
      task.tokens* stage.column_tiles <= 2 ? read_inputs<1>(stage, context, task)
                                           : read_inputs<8>(stage, context, task);
      context.sync();
      context.mark();
      TGRAPH_ROLLED
      for (int unit = context.warp; unit < task.units && context.warp < stage.warps; unit += stage.warps)
        multiply(stage, context, task, unit);
      context.advance(((task.units * stage.column_tiles - 1) >> stage.chunk_shift) + 1);
      context.sync();
    });
  }

 private:
  struct head_task {
    int head;
    int first_token;
    int tokens;
    int first_unit;
    int units;
  };

  static TGRAPH_DEVICE void for_each_task(const record& stage, const block_role& role, auto visit) {
    const int units = stage.rows >> 4;
    const int pairs = stage.shape.rows * divide_up(role.tokens(), record::task_tokens);  // Of a head and tokens.
    const int parts = lesser(units, greater(1, small_quotient(role.blocks, pairs)));
    TGRAPH_ROLLED
    for (int task = role.block; task < pairs * parts; task += role.blocks) {
      const int pair = small_quotient(task, parts);
      const int part = task - pair * parts;
      const int batch = small_quotient(pair, stage.shape.rows);
      const int first = small_quotient(part * units, parts);
      visit(head_task{pair - batch * stage.shape.rows, batch * record::task_tokens,
                      lesser(record::task_tokens, role.tokens() - batch * record::task_tokens), first,
                      small_quotient((part + 1) * units, parts) - first});
    }
  }

  /// A thread keeps its column, and each half of the block takes every other tile of the tokens.
  template <int AtOnce>
  static TGRAPH_DEVICE void read_inputs(const record& stage, consumer& context, const head_task& task) {
    context.forget();
    const int column = context.warp % 8 * 32 + context.lane;
    const int place = column % 64 / 4 * record::step_bytes + column / 64 * 8 + column % 2 * 4 + (column & 2);
    const int tiles = task.tokens * stage.column_tiles;
    const float* start = stage.x.at(task.first_token, task.head * stage.shape.columns);
    TGRAPH_ROLLED
    for (int first = context.warp / 8; first < tiles; first += 2 * AtOnce) {
      const auto token_of = [&](int i) { return small_quotient(first + 2 * i, stage.column_tiles); };
      const auto tile_of = [&](int i) { return first + 2 * i - token_of(i) * stage.column_tiles; };
      auto x = read<float, AtOnce>(context, [&](int i) {
        const int own = tile_of(i) * formats::tile_columns + column;
        return load_source{start + token_of(i) * stage.x.token_stride + own * stage.x.layout.column_stride,
                           first + 2 * i < tiles && own < stage.weights.columns, stage.x.token_stride == 0};
      });
      TGRAPH_UNROLL
      for (int i = 0; i < AtOnce; ++i)
        if (first + 2 * i < tiles)
          at<__half>(context.shared, 16 * tile_of(i) * record::step_bytes + 32 * token_of(i) + place) =
              __float2half_rn(clamp_to_half(x[i]));
    }
  }

  /// Tokens that the task lacks are whatever is in shared memory, and spoil only their own columns.
  static TGRAPH_DEVICE void multiply(const record& stage, consumer& context, const head_task& task, int unit) {
    const int lane = context.lane;
    const int first_row = task.head * stage.rows + (task.first_unit + unit) * formats::tile_rows;
    float totals[2][4] = {};
    formats::tiled_formats::visit(formats::tiled_as(stage.weights.format), [&]<class Format>(Format) TGRAPH_INLINE {
      TGRAPH_ROLLED
      for (int tile = 0; tile < stage.column_tiles; ++tile) {
        const int index = unit * stage.column_tiles + tile;
        const int chunk = index >> stage.chunk_shift;
        const tile_fragments<Format> weights(
            context.acquire(chunk) + (index - (chunk << stage.chunk_shift)) * stage.tile_bytes, opaque(lane),
            context.arguments.layout.codebooks);
        TGRAPH_UNROLL
        for (int step = 0; step < 16; ++step) {
          const uint4 fragment = weights[step];
          TGRAPH_UNROLL
          for (int group = 0; group < 2; ++group) {
            const uint2 x = at<uint2>(context.shared, (16 * tile + step) * record::step_bytes + 256 * group + 8 * lane);
            multiply_add(totals[group], fragment, x.x, x.y);
          }
        }
        context.release(chunk);
      }
    });
    const output_view y = stage.y;
    const int place = first_row + (lane >> 2) + task.head * stage.copied;
    const float scale = stage.weights.scale;
    const float* bias = stage.weights.bias;
    const float2 biases =
        bias == nullptr ? float2{}
                        : float2{__ldg(bias + first_row + (lane >> 2)), __ldg(bias + first_row + (lane >> 2) + 8)};
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int token = i / 2 * 8 + 2 * (lane & 3) + i % 2;
      context.token = task.first_token + token;
      if (token >= task.tokens) continue;
      context.write(y, place, fmaf(totals[i / 2][i % 2], scale, biases.x));
      context.write(y, place + 8, fmaf(totals[i / 2][i % 2 + 2], scale, biases.y));
    }
  }

  /// A warp for each token, from the last, since those have the fewest units.
  static TGRAPH_DEVICE void copy_others(const record& stage, consumer& context, const head_task& task) {
    const int token = block_warps - 1 - context.warp;
    context.token = task.first_token + token;
    TGRAPH_ROLLED
    for (int first = 0; token < task.tokens && first < stage.copied; first += 64) {
      const auto index = [&](int i) { return first + 32 * i + context.lane; };
      auto x = read<float, 2>(context, [&](int i) {
        return source_in(stage.x, context.token, task.head * stage.shape.columns + stage.weights.columns + index(i),
                         index(i) < stage.copied);
      });
      TGRAPH_UNROLL
      for (int i = 0; i < 2; ++i)
        if (index(i) < stage.copied)
          context.write(stage.y, task.head * stage.result_size + stage.rows + index(i), x[i]);
    }
  }
};

}  // namespace tgraph::gpu::detail
