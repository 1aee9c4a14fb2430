#pragma once

#include <tgraph/cpu/matmul/projection.hpp>
#include <tgraph/formats/supported.hpp>
#include <tgraph/plan/stages/embedding.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::embedding> {
  static void run(const parameters<ops::embedding>& stage, const context& context) {
    const matrix_view& table = stage.table;
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) {
      const int id = stage.id_of(context.rows[token]);
      if (!stage.has(id)) {
        memset(stage.y.row(token), 0, table.columns * sizeof(float));
      } else if (id < 0) {
        memcpy(stage.y.row(token), stage.fed[~id], table.columns * sizeof(float));
      } else {
        formats::decode_row(table.format, table.data + (id - table.first_row) * row_bytes(table), table.columns,
                            stage.y.row(token));
      }
    }
  }
};

template <> struct body<ops::position_embedding> : body<ops::embedding> {};

template <> struct body<ops::token_number> {
  static void run(const parameters<ops::token_number>& stage, const context& context) {
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) *stage.y.row(token) = stage.of(context.rows[token]);
  }
};

template <> struct body<ops::fed_vector> {
  static void run(const parameters<ops::fed_vector>& stage, const context& context) {
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token)
      memcpy(stage.y.row(token), stage.row(token), stage.size * sizeof(float));
  }
};

}  // namespace tgraph::cpu::detail
