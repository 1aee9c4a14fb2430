#pragma once

#include <tgraph/ops/sparse_attention.hpp>
#include <tgraph/plan/stages/attention.hpp>
#include <tgraph/plan/stages/row_cache.hpp>

namespace tgraph::detail {

/// All of an indexer but its queries.
struct indexer_core {
  input_view weights;
  rows_view keys;
  input_view receipt;
  output_view y;
  int heads;
  int count;

  explicit indexer_core(const stage_operands& operands)
      : weights(operands.input("weights", {operands["queries"].shape.rows})),
        keys(operands.rows("keys")),
        receipt(operands.input("receipt")),
        y(operands.output()),
        heads(operands["queries"].shape.rows),
        count(operands.number<int>("count")) {
    require(keys.most_rows <= most_indices, "an indexer chooses among at most ", most_indices,
            " blocks; use a shorter context");
  }
};

template <class... Step> struct parameters<ops::best_blocks<Step...>> {
  head_source<Step...> queries;
  indexer_core core;

  explicit parameters(const stage_operands& operands) : queries(operands, "queries"), core(operands) {}
};

/// The rows that a token attends to are numbered from 0: the recent ones, and then those of each block in the list.
struct attended_rows {
  static constexpr int caches = 4;

  struct place {
    const byte* key;
    const byte* value;
  };

  struct counts {
    int recent;
    int blocks;  ///< That have ended.
    int all;
  };

  rows_view recent_keys;
  rows_view recent_values;
  rows_view block_keys;
  rows_view block_values;
  input_view receipts[caches];
  input_view list;
  bool is_listed;
  bool looks_ahead;
  int most_blocks;
  int length;
  int rows_a_block;
  int window;

  explicit attended_rows(const stage_operands& operands)
      : recent_keys(operands.rows("keys")),
        recent_values(operands.rows("values")),
        block_keys(operands.rows("block_keys")),
        block_values(operands.rows("block_values")),
        list(operands.input("list")),
        length(operands.number<int>("length")),
        rows_a_block(length / block_keys.ratio),
        window(operands.number<int>("window")) {
    for (int i = 0; i < caches; ++i) receipts[i] = operands.input({"receipt", i});
    const ops::block_reach reach{operands.number<int>("reach")};
    is_listed = reach == ops::block_reach::listed;
    looks_ahead = reach == ops::block_reach::later_tokens;
    most_blocks = is_listed ? operands["list"].shape.size() : reach == ops::block_reach::all ? block_keys.most_rows : 0;
  }

  TGRAPH_HOST_DEVICE int ahead(const step_row& row) const { return looks_ahead ? row.later : 0; }

  TGRAPH_HOST_DEVICE counts count(const step_row& row) const {
    const int blocks = (row.index + 1) / length;
    const int recent = window > 0 ? lesser(window, row.index + 1) + ahead(row) : row.index + 1 - blocks * length;
    return {recent, blocks, recent + lesser(blocks, most_blocks) * rows_a_block};
  }

  /// The place in the list of a row that is not recent.
  TGRAPH_HOST_DEVICE int item_of(const counts& seen, int number) const { return (number - seen.recent) / rows_a_block; }

  /// `listed` is that item, if there is a list. One that is out of range means the nearest block.
  TGRAPH_HOST_DEVICE place find(const step_row& row, const int* pages, const counts& seen, int number, float listed,
                                int head) const {
    const auto in = [&](const rows_view& keys, const rows_view& values, int own) {
      return place{keys.data + keys.offset(pages, own, head), values.data + values.offset(pages, own, head)};
    };
    if (number < seen.recent) return in(recent_keys, recent_values, row.index + ahead(row) - number);
    const int item = item_of(seen, number);
    const int block = is_listed ? static_cast<int>(fminf(fmaxf(listed, 0), static_cast<float>(seen.blocks - 1))) : item;
    return in(block_keys, block_values, number - seen.recent + (block - item) * rows_a_block);
  }
};

template <class... Step> struct parameters<ops::sparse_attention<Step...>> {
  head_source<Step...> queries;
  attention_core core;
  attended_rows rows;

  explicit parameters(const stage_operands& operands)
      : queries(operands, "queries"), core(operands, queries.shape, false, false), rows(operands) {
    core.is_wide = true;
  }
};

}  // namespace tgraph::detail
