#pragma once

#include <tgraph/cpu/projection.hpp>
#include <tgraph/formats/supported.hpp>
#include <tgraph/stages/embedding.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::embedding> {
  static void run(const parameters<ops::embedding>& stage, const context& context) {
    const matrix_view& table = stage.table;
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token)
      formats::decode_row(table.format, table.data + context.rows[token].token * row_bytes(table), table.columns,
                          stage.y.row(token));
  }
};

}  // namespace tgraph::cpu::detail
