#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/cuda/copies.cuh>
#include <tgraph/cuda/tile_dot.cuh>
#include <tgraph/stages/projection.hpp>

// A strip is one row of tiles. A unit is the strips behind 16 outputs: one from each matrix of a branch.
namespace tgraph::gpu::detail {

struct alignas(16) strip {
  const byte* data;
  format_id format;
  std::uint16_t tile_bytes;
  std::uint16_t chunk_shift;
};

/// How a one-token projection lays out shared memory: the warps' sums of squares, the inputs in the forms that its
/// matrices need, and each warp's part of each product.
struct matvec_layout {
  static constexpr int coded_offset = block_warps * sizeof(float);

  int column_tiles;
  int float_offset;
  int partials_offset;
  int units_at_once;
  int strips_a_round;  ///< A warp's next tile is this many strips on, and `tiles_a_round` more tiles.
  int tiles_a_round;
  bool has_plain_input;  ///< Dense and aligned, so that it can be read four floats at a time.

  TGRAPH_HOST_DEVICE int sharing_warps() const { return lesser(column_tiles, block_warps); }
};

template <std::derived_from<ops::projection> Op> struct projection_record : parameters<Op> {
  using branches = typename parameters<Op>::branches;

  matvec_layout layout{};
  int units = 0;
  int first_unit[branches::count + 1];
  strip first_strips[branches::matrices];
  byte* scratch;

  projection_record(operand_cursor& operands, stage_needs& needs) : parameters<Op>(operands), scratch(pointer_to<byte>(needs.scratch_address)) {
    for (int branch = 0; branch < branches::count; ++branch) {
      first_unit[branch] = units;
      units += divide_up(this->rows_of(branch), formats::tile_rows);
    }
    first_unit[branches::count] = units;
    bool has_floats = false;
    bool has_codes = false;
    for (int i = 0; i < branches::matrices; ++i) {
      const matrix_view& matrix = this->matrices[i];
      const int bytes = formats::tile_bytes(matrix.format);
      first_strips[i] = {matrix.data, matrix.format, static_cast<std::uint16_t>(bytes), static_cast<std::uint16_t>(chunk_shift_for(bytes))};
      (find_format(matrix.format)->block_values == 1 ? has_floats : has_codes) = true;
    }

    for (int i = 0; i < branches::matrices_of(0) && i < 2; ++i) {
      const std::size_t bytes = formats::tiled_bytes(first_strips[i].format, this->rows_of(0), this->input.columns);
      needs.reads.starts[i] = first_strips[i].data;
      needs.reads.bytes_each = i == 0 ? bytes : lesser(bytes, needs.reads.bytes_each);
    }

    const input_view& x = this->input.x;
    layout.has_plain_input = x.layout.is_dense() && x.token_stride != 0 && address_of(x.data) % 16 == 0 && this->input.columns % 4 == 0;
    layout.column_tiles = divide_up(this->input.columns, formats::tile_columns);
    layout.strips_a_round = block_warps / layout.column_tiles;
    layout.tiles_a_round = block_warps % layout.column_tiles;
    layout.float_offset = matvec_layout::coded_offset + (has_codes ? layout.column_tiles * coded_input_bytes : 0);
    layout.partials_offset = layout.float_offset + (has_floats ? layout.column_tiles * float_input_bytes : 0);
    const int unit_bytes = branches::most_matrices * layout.sharing_warps() * formats::tile_rows * sizeof(float);
    layout.units_at_once = lesser(lesser(block_warps, 16384 / unit_bytes), divide_up(units, needs.multiprocessors));
    needs.shared_bytes = layout.partials_offset + layout.units_at_once * unit_bytes;
  }

  TGRAPH_DEVICE int branch_of(int unit) const {
    int branch = 0;
    TGRAPH_UNROLL
    for (int later = 1; later < branches::count; ++later) branch += unit >= first_unit[later];
    return branch;
  }

  /// Block b owns units b, b + blocks and so on. For `count` of them from `first`, this calls
  /// `visit(branch, part, skipped, strips)` for each matrix: they have `strips` of its strips, after `skipped` units.
  TGRAPH_DEVICE void for_each_run(int first, int count, int blocks, auto visit) const {
    int skipped = 0;
    TGRAPH_ROLLED
    for (int branch = 0; branch < branches::count; ++branch) {
      const int end = branches::count == 1 ? count : lesser(count, units_between(first, first_unit[branch + 1], blocks));
      TGRAPH_ROLLED
      for (int part = 0; part < branches::matrices_of(branch) && end > skipped; ++part) visit(branch, part, skipped, end - skipped);
      skipped = end;
    }
  }

  static TGRAPH_DEVICE int units_between(int first, int end, int blocks) { return small_quotient(greater(0, end - first) + blocks - 1, blocks); }

  /// Names a block's tiles in the order that both one token and a few read them: by batches of units, then windows of
  /// columns, then matrices. It spreads its share over the whole stage's time, so that uneven shares keep the total steady.
  TGRAPH_DEVICE void stream(auto& producer, int batch, int window) const {
    if (Op::is_normed && producer.block == 0) prefetch_to_l2(this->input.gain, round_up(this->input.columns * 4, 16));
    const int blocks = producer.blocks;
    int left = units_between(producer.block, units, blocks);
    const float sharers = units * reciprocal(left);
    TGRAPH_ROLLED
    for (int first = producer.block; left > 0; first += batch * blocks, left -= batch) {
      TGRAPH_ROLLED
      for (int start = 0; start < layout.column_tiles; start += window) {
        const int end = lesser(start + window, layout.column_tiles);
        for_each_run(first, lesser(batch, left), blocks, [&](int branch, int part, int skipped, int strips) {
          TGRAPH_ROLLED
          for (int index = skipped; index < skipped + strips; ++index) {
            const strip next = strip_of(first + index * blocks, branch, part);
            TGRAPH_ROLLED
            for (int tile = start; tile < end; tile += 1 << next.chunk_shift) {
              const int count = lesser(1 << next.chunk_shift, end - tile);
              producer.send({next.data + tile * next.tile_bytes, nullptr, count * next.tile_bytes, count}, sharers);
            }
          }
        });
      }
    }
  }

  TGRAPH_DEVICE int first_row_of(int unit, int branch) const {
    return (branches::count == 1 ? unit : unit - first_unit[branch]) * formats::tile_rows;
  }

  TGRAPH_DEVICE strip strip_of(int unit, int branch, int part) const {
    strip found = first_strips[branches::first_matrix(branch) + part];
    const unsigned index = branches::count == 1 ? unit : unit - first_unit[branch];
    found.data += std::size_t{index} * static_cast<unsigned>(layout.column_tiles * found.tile_bytes);
    return found;
  }
};

}  // namespace tgraph::gpu::detail
