#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/formats/tile.hpp>

namespace tgraph::gpu::detail {

/// Copies `Count` columns of a token's row, `stride` apart, from one that exists.
template <int Count>
TGRAPH_DEVICE void look_up(const parameters<ops::embedding>& stage, const warp_context auto& context, int first,
                           int stride) {
  using namespace formats;
  const matrix_view& table = stage.table;
  token id = stage.id_of(context.row());
  if (is_pending(id)) id = __ldcg(stage.picked + (id - last_pick));
  float values[Count] = {};
  const auto read_each = [&](std::invocable<int> auto value) TGRAPH_INLINE {
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = value(i == 0 ? first : lesser(first + i * stride, table.columns - 1));
  };
  if (stage.has(id) && id < 0) {
    const volatile float* fed = static_cast<const float* const volatile*>(stage.fed)[~id];
    read_each([fed](int column) -> float { return fed[column]; });
  } else if (stage.has(id)) {
    const unsigned row = id - table.first_row;
    const std::size_t first_tile = std::size_t{row / tile_rows} * divide_up(table.columns, tile_columns);
    tiled_formats::visit(tiled_as(table.format), [&]<class Format>(Format) {
      read_each([&](int column) {
        return table.scale *
               tile<Format>::value(table.data + (first_tile + column / tile_columns) * tile<Format>::bytes,
                                   row % tile_rows, column & (tile_columns - 1));
      });
    });
  }
  TGRAPH_UNROLL
  for (int i = 0; i < Count; ++i)
    if (first + i * stride < table.columns) context.write(stage.y, first + i * stride, values[i]);
}

/// x counts the tokens. Each read waits for the token's id, so a thread has several on their way.
template <int Each>
__global__ void look_up_rows(const __grid_constant__ parameters<ops::embedding> stage,
                             const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  if (const int first = Each * blockIdx.y * blockDim.x + threadIdx.x; first < stage.table.columns)
    look_up<Each>(stage, token_context{step}, first, blockDim.x);
}

template <operation Op>
  requires std::same_as<Op, ops::embedding> || std::same_as<Op, ops::position_embedding>
struct body<Op> {
  using same_code_as = ops::embedding;
  using record = detail::record<Op>;

  static void launch(const parameters<ops::embedding>& stage, const launcher& launch) {
    constexpr int each = 3;
    constexpr int threads = 128;
    launch(look_up_rows<each>, {dim3(launch.tokens, divide_up(stage.table.columns, each * threads)), threads}, stage,
           launch.step);
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    for_each_element(context, stage.table.columns, [&](int column) {
      if (column < stage.table.columns) look_up<1>(stage, context, column, 0);
    });
  }
};

template <> struct body<ops::token_number> {
  using record = detail::record<ops::token_number>;

  static int blocks(const record& /*stage*/, int /*tokens*/) { return 1; }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    if (context.block == 0 && threadIdx.x == 0) context.write(stage.y, 0, stage.of(context.row()));
  }
};

template <> struct body<ops::fed_vector> {
  using record = detail::record<ops::fed_vector>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    const volatile float* on_host = stage.row(context.token);
    for_each_element(context, stage.size, [&](int column) {
      if (column < stage.size) context.write(stage.y, column, on_host[column]);
    });
  }
};

}  // namespace tgraph::gpu::detail
