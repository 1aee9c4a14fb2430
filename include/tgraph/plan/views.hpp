#pragma once

#include <tgraph/base/portability.hpp>
#include <tgraph/formats/format_id.hpp>
#include <tgraph/graph/op.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/plan/step_row.hpp>

#include <cstddef>

// What a stage sees of its operands: plain data that any device can read.
namespace tgraph::detail {

struct input_view {
  const float* data;
  int token_stride;  ///< 0 for weights and settings.
  detail::layout layout;

  TGRAPH_HOST_DEVICE const float* row(int token) const { return data + static_cast<std::size_t>(token) * token_stride; }
  TGRAPH_HOST_DEVICE const float* at(int token, int index) const { return row(token) + layout(index); }
};

struct output_view {
  float* data;
  int token_stride;
  bool is_final;  ///< The host reads it, and no stage does.

  TGRAPH_HOST_DEVICE float* row(int token) const { return data + static_cast<std::size_t>(token) * token_stride; }
};

struct matrix_view {
  const byte* data;   ///< In the back end's own arrangement.
  const float* bias;  ///< Null if there is none. Experts' lie one after another.
  int rows;
  int columns;
  format_id format;
  // Expert `e` starts at row `first_row + e * expert_stride` of the data, which is a multiple of 16. For a
  // rank's slice of one matrix, `first_row` is instead where that starts in the whole.
  int experts = 1;
  int first_row = 0;
  int expert_stride = 0;
  float scale = 1;                ///< Multiplies the product, before the bias. Experts and tables have none.
  const float* addend = nullptr;  ///< What adapters add to each token's product, before the scale.
};

/// Of a token, for a matrix of so many rows.
TGRAPH_HOST_DEVICE const float* addend_of(const float* addend, int rows, int token) {
  return addend + static_cast<std::size_t>(token) * round_up(rows, 4);
}

/// A ring for each sequence, in which a token's slot follows from its index. So going back needs no copy.
struct state_view {
  float* data;
  int size;
  int slots;

  TGRAPH_HOST_DEVICE float* after(int sequence, int index) const {
    return data + (static_cast<std::size_t>(sequence) * slots + static_cast<unsigned>(index) % slots) * size;
  }
};

/// How rope moves one pair of a head.
struct alignas(16) rope_pair {
  double turns;  ///< Whole ones, for each position.
  std::int32_t axis;
  float long_divisor;  ///< Divides `turns` in a long sequence.

  bool operator==(const rope_pair&) const = default;
};

/// See `rope_table`.
struct angles_view {
  const rope_pair* pairs;
  int dimensions;
  float magnitude;
};

/// A cache is pages, a page is heads, and a head is tiles of 16 positions, arranged as the back end likes.
inline constexpr int tile_positions = 16;

/// Of 32 values in a quantised cache: a half, and then their codes.
TGRAPH_HOST_DEVICE constexpr int cache_block_bytes(cache_type type) { return type == cache_type::q4_0 ? 18 : 34; }

/// An FP8 block's largest magnitude is at this level. A level is a 256th of its code's value, as the code's bits are
/// then those of a half.
inline constexpr float largest_fp8_level = 1.75F;

/// Integer levels run from minus this to one less than it.
TGRAPH_HOST_DEVICE constexpr float cache_level_bound(cache_type type) { return type == cache_type::q4_0 ? 8 : 128; }

/// A block tries so many scales, and keeps the one with the least squared error. Each puts its extreme value at a
/// level.
inline constexpr int cache_scale_trials = 4;
TGRAPH_HOST_DEVICE constexpr float extreme_level(cache_type type, int trial) {
  return type == cache_type::q4_0 ? -7 - 0.5F * static_cast<float>(trial) : static_cast<float>(-125 - trial);
}

// Before a head is quantised, Hadamard matrices of up to these sizes spread its outliers over the other values. Queries
// are rotated as their keys are, and attention's results are rotated back.
inline constexpr int widest_key_rotation = 128;
inline constexpr int widest_value_rotation = 32;

struct cache_view {
  byte* data;
  int heads;
  int head_size;
  int tile_bytes;
  int table_offset;  ///< Where the pages of its pool start in a sequence's page table.
  cache_type type;
  int rotation = 1;  ///< The size of the Hadamard matrix: 1 for none, or else at least 8.

  /// The tile that holds position `index` of a sequence whose page table is `pages`.
  TGRAPH_HOST_DEVICE byte* tile(const int* pages, int head, int index) const {
    const std::size_t page = static_cast<unsigned>(pages[table_offset + static_cast<unsigned>(index) / page_positions]);
    return data + (page * heads * tiles_a_page + tile_in_page(head, index)) * tile_bytes;
  }

  /// Bytes into its page.
  std::size_t tile_offset(int head, int index) const { return std::size_t{1} * tile_in_page(head, index) * tile_bytes; }

 private:
  static constexpr unsigned tiles_a_page = page_positions / tile_positions;

  static TGRAPH_HOST_DEVICE unsigned tile_in_page(unsigned head, unsigned index) {
    return head * tiles_a_page + index / tile_positions % tiles_a_page;
  }
};

/// What `keep_rows` writes, alike on every back end. A row is its heads as halves, and lies in the page of the token
/// that ends its block. So pages are shared, copied and given up as any others are.
struct rows_view {
  byte* data;
  int head_size;
  int row_bytes;
  int ratio;  ///< Tokens to a row.
  int page_bytes;
  int table_offset;  ///< As in a `cache_view`.
  int most_rows;     ///< Of a sequence.

  /// How many the token at `index` sees.
  TGRAPH_HOST_DEVICE int count(int index) const { return (index + 1) / ratio; }
  TGRAPH_HOST_DEVICE bool ends_block(int index) const { return (index + 1) % ratio == 0; }

  TGRAPH_HOST_DEVICE std::size_t offset(const int* pages, int row, int head = 0) const {
    const unsigned index = (row + 1) * ratio - 1;
    return std::size_t{1} * pages[table_offset + index / page_positions] * page_bytes +
           index % page_positions / ratio * row_bytes + 2 * head * head_size;
  }
};

}  // namespace tgraph::detail
