#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/formats/tile.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::same_as<Op, ops::embedding> || std::same_as<Op, ops::position_embedding>
struct body<Op> {
  using same_code_as = ops::embedding;
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.table.columns, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    using namespace formats;
    const matrix_view& table = stage.table;
    for_each_element(context, table.columns, [&](int column) {
      if (column >= table.columns) return;
      token id = stage.id_of(context.row());
      if (is_pending(id)) id = __ldcg(stage.picked + (id - last_pick));
      if (!stage.has(id)) return context.write(stage.y, column, 0.0F);
      if (id < 0) {
        const volatile float* fed = static_cast<const float* const volatile*>(stage.fed)[~id];
        return context.write(stage.y, column, fed[column]);
      }
      const unsigned row = id - table.first_row;
      const std::size_t index =
          std::size_t{row / tile_rows} * divide_up(table.columns, tile_columns) + column / tile_columns;
      float value = 0;
      supported::visit(table.format, [&]<class Format>(Format) {
        value =
            tile<Format>::value(table.data + index * tile<Format>::bytes, row % tile_rows, column & (tile_columns - 1));
      });
      context.write(stage.y, column, value);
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
