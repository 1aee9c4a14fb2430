#pragma once

#include <tgraph/cuda/matmul/prefill_shapes.hpp>

#include <cstdint>
#include <utility>

// A long matmul on 8-bit tensor cores, which are twice as fast. Both sides are rotated by a Hadamard matrix in runs of
// 256 columns, which leaves the products as they are and spreads outliers, so that one scale serves a whole row. The
// weights are converted anew for each step, into the scratch.
namespace tgraph::gpu::detail {

/// Rows of bytes, as [block of rows][chunk of 64 columns][row]. Column `64t + 16c + i` of a tile is byte `i` of piece
/// `t` in chunk `c`, and warp groups read the pieces' order directly.
template <int BlockRows> struct integer_operand {
  static constexpr int block_rows = BlockRows;
  static constexpr int chunk_bytes = BlockRows * 64;

  float* factors;  ///< For each row.
  byte* codes;
  int chunks;

  /// Into a chunk.
  static TGRAPH_HOST_DEVICE int offset(int row, int piece) { return row * 64 + (piece ^ (row >> 1 & 3)) * 16; }

  TGRAPH_HOST_DEVICE byte* chunk(int block, int index) const {
    return codes + (static_cast<std::size_t>(block) * chunks + index) * chunk_bytes;
  }

  static integer_operand take(std::uintptr_t& scratch, int blocks, int column_tiles) {
    const std::size_t factor_bytes = round_up(sizeof(float) * blocks * BlockRows, 256);
    const std::uintptr_t start =
        std::exchange(scratch, scratch + factor_bytes + std::size_t{4} * blocks * column_tiles * chunk_bytes);
    return {pointer_to<float>(start), pointer_to<byte>(start + factor_bytes), 4 * column_tiles};
  }
};

using integer_inputs = integer_operand<128>;
using integer_weights = integer_operand<256>;

/// Before the rotation, so that a run of like values does not become one spike. These signs have a flat spectrum.
TGRAPH_HOST_DEVICE constexpr bool is_negated(int column) {
  const int pairs = column & column >> 1;
  return ((pairs ^ pairs >> 2 ^ pairs >> 4 ^ pairs >> 6) & 1) != 0;
}

/// A task is a block of each operand. Each of its eight warps has two panels: two units, or the two matrices of one.
struct integer_matmul {
  static constexpr int warps = 8;
  static constexpr int most_branches = 8;
  static constexpr int chunk_bytes = integer_weights::chunk_bytes + integer_inputs::chunk_bytes;
  static constexpr int most_buffers = 4;
  static constexpr int control_bytes = 128;
  static constexpr int fixed_bytes = control_bytes + warps * transpose_bytes + 1024;  // With room to align.

  /// The chunks in a buffer.
  static TGRAPH_HOST_DEVICE constexpr int depth(bool with_wgmma) { return with_wgmma ? 2 : 1; }

  int token_blocks;
  int row_blocks;
  int buffers;
  int shared_bytes;
  std::uintptr_t scratch_end;
  integer_inputs inputs;
  integer_weights weights;

  integer_matmul(const projection_core& stage, int tokens, const device_limits& gpu)
      : token_blocks(divide_up(tokens, integer_inputs::block_rows)),
        row_blocks(divide_up(stage.units * stage.most_matrices, 2 * warps)),
        buffers(lesser(most_buffers, (gpu.shared_bytes - fixed_bytes) / (depth(gpu.has_wgmma) * chunk_bytes))),
        shared_bytes(fixed_bytes + buffers * depth(gpu.has_wgmma) * chunk_bytes),
        scratch_end(address_of(stage.scratch)),
        inputs(integer_inputs::take(scratch_end, token_blocks, stage.layout.column_tiles)),
        weights(integer_weights::take(scratch_end, row_blocks, stage.layout.column_tiles)) {}

  TGRAPH_HOST_DEVICE int tasks() const { return token_blocks * row_blocks; }

  /// A warp group multiplies four panels at once, so its warps' first panels lie together, and then their second.
  static TGRAPH_HOST_DEVICE int first_row(int warp, int part) {
    return (warp / 4 * 8 + part * 4 + warp % 4) * formats::tile_rows;
  }

  static bool suits(const projection_core& stage, const device_limits& gpu) {
    constexpr int most_columns = (1 << 30) / 127 / 127;
    return integer_matmul(stage, 1, gpu).buffers >= 2 && stage.branch_count <= most_branches &&
           stage.input.columns <= most_columns;
  }
};

}  // namespace tgraph::gpu::detail
