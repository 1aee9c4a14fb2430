#pragma once

#include <tgraph/cuda/matmul/projection_record.hpp>

// How a matmul of many tokens divides its work and its memory.
namespace tgraph::gpu::detail {

/// A row of a projection's input: where in which token's values it starts, and where it goes.
struct input_row {
  int token;
  int offset;
  int row;
};

/// The inputs of a projection of several tokens, in the order that tensor cores read. A line is 128 bytes of a token,
/// whose 16-byte pieces are at their index xor the token's, and its columns are in the order of the weights. A token's
/// values are scaled to fit their type, and the factor that undoes this also finishes the norm.
struct matmul_input {
  static constexpr int group_tokens = 8;
  static constexpr int group_bytes = group_tokens * formats::tile_columns * 2;
  static constexpr int line_bytes = 128;

  float* factors;
  byte* values;  ///< [line][row]
  int rows;

  /// Kernels read whole blocks of tokens, and ignore what they compute from the spare ones.
  static constexpr int padding_tokens = 256;

  static std::size_t bytes(int tokens, int column_tiles) {
    return factor_bytes(tokens) +
           (std::size_t{1} * column_tiles * divide_up(tokens, group_tokens) + padding_tokens / group_tokens) *
               group_bytes;
  }

  matmul_input() = default;
  matmul_input(byte* scratch, int tokens)
      : factors(reinterpret_cast<float*>(scratch)),
        values(scratch + factor_bytes(tokens)),
        rows(round_up(tokens, group_tokens)) {}

  TGRAPH_DEVICE input_row source(int index) const { return {index, 0, index}; }

  TGRAPH_DEVICE byte* line(int row, int index) const {
    return values + (static_cast<std::size_t>(index) * rows + row) * line_bytes;
  }
  TGRAPH_DEVICE byte* piece(int row, int index) const { return line(row, index >> 3) + ((index ^ row) & 7) * 16; }

  /// Stream-K and mma.sync keep a tile of halves as groups of tokens, each with its four lines together. This
  /// is where a token's piece is in its group. A step is two pieces.
  static TGRAPH_DEVICE int offset(int token, int piece) {
    return piece / 8 * 1024 + token * 128 + (piece % 8 ^ token) * 16;
  }

  /// The scratch that follows.
  byte* end(int column_tiles) const { return reinterpret_cast<byte*>(factors) + bytes(rows, column_tiles); }

 private:
  static std::size_t factor_bytes(int tokens) { return round_up(tokens, 256) * sizeof(float); }
};

/// Each warp has so much for transposing its products.
inline constexpr int transpose_bytes = 2304;

struct mma_matmul {
  static constexpr int warps = 8;   ///< A unit each.
  static constexpr int groups = 8;  ///< Of tokens.
  static constexpr int buffer_bytes = groups * matmul_input::group_bytes;
  static constexpr int shared_bytes = 2 * buffer_bytes;
};

struct wgmma_matmul {
  static constexpr int warps = 8;
  static constexpr int groups = 16;  ///< Of tokens.
  static constexpr int input_bytes = groups * matmul_input::group_bytes;
  static constexpr int weight_bytes = 8704;  ///< For each warp: two quantised tiles, or one of 16-bit floats.
  static constexpr int control_offset = 2 * input_bytes + warps * weight_bytes;
  static constexpr int transpose_offset = control_offset + 256;
  static constexpr int shared_bytes = transpose_offset + warps * transpose_bytes + 1024;  // With room to align.
  static constexpr int task_bytes = warps * 2 * groups * 32 * 4 * sizeof(float);
  static constexpr int most_split_waves = 2;
  static_assert(shared_bytes + codebook_layout::most_single_bytes <= 227 << 10);

  int token_blocks;
  int row_blocks;
  int whole_tasks = 0;  ///< They fill whole waves, and only the others are split.
  int splits = 1;
  bool shares_inputs = false;  ///< For weights that stay in L2 anyway, as an encoder's do.
  int weight_buffers;
  float* partials;
  codebook_layout codebooks;

  /// Split-K costs a trip through memory, so it is used only to fill the last wave. Times are in column tiles.
  void choose_split_k(int column_tiles, int tokens, int multiprocessors) {
    const int tiles = token_blocks * row_blocks % multiprocessors;
    whole_tasks = token_blocks * row_blocks - tiles;
    const double gathering = 0.4 * lesser(tokens, 8 * groups) / (8 * groups);
    const auto time = [&](int count) {
      return divide_up(tiles * count, multiprocessors) *
             (divide_up(column_tiles, count) + 1.5 + (count > 1 ? 0.7 + gathering * (count + 1) : 0));
    };
    for (int count = 2; count <= lesser(column_tiles, 8) && tiles * count <= most_split_waves * multiprocessors;
         ++count)
      if (time(count) < time(splits)) splits = count;
  }

  TGRAPH_HOST_DEVICE int tasks_a_split() const { return token_blocks * row_blocks - whole_tasks; }
  TGRAPH_HOST_DEVICE int tasks() const { return whole_tasks + tasks_a_split() * splits; }
};

/// The tokens that a block takes at a time.
inline int block_tokens(const device_limits& gpu) {
  return matmul_input::group_tokens * (gpu.has_wgmma ? wgmma_matmul::groups : mma_matmul::groups);
}

inline int matmul_shared_bytes(const device_limits& gpu, codebook_set codebooks) {
  return (gpu.has_wgmma ? wgmma_matmul::shared_bytes : mma_matmul::shared_bytes) +
         codebook_layout::single_bytes(codebooks);
}

/// The scratch for the partial sums of split-K.
inline std::size_t split_k_bytes(const device_limits& gpu) {
  return gpu.has_wgmma ? std::size_t{wgmma_matmul::most_split_waves} * gpu.multiprocessors * wgmma_matmul::task_bytes
                       : 0;
}

}  // namespace tgraph::gpu::detail
