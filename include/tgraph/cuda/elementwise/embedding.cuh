#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/formats/tile.hpp>

namespace tgraph::gpu::detail {

template <> struct body<ops::embedding> {
  using record = detail::record<ops::embedding>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.table.columns, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    using namespace formats;
    const matrix_view& table = stage.table;
    for_each_element(context, table.columns, [&](int column) {
      if (column >= table.columns) return;
      token id = context.row().token;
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
