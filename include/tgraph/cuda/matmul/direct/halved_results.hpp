#pragma once

#include <tgraph/cuda/matmul/prefill_shapes.hpp>

#include <cstddef>
#include <cstdint>

// A direct matmul can write its results as the next one's input, which saves a pass over them. Halves need a scale for
// each token, and no task sees a whole token. So the tasks try a scale that nearly always fits, and note their largest
// magnitudes. Tokens that it does not fit then get their own, and their blocks are multiplied again.
namespace tgraph::gpu::detail {

/// All of it lies where the results would have been as floats.
struct halved_results {
  static constexpr float usual_scale = 8;
  static constexpr int line_units = 4;       ///< A line of halves has one from each quarter of a tile.
  static constexpr int group_tokens = 32;    ///< That share a flag.
  static constexpr int repeated_groups = 8;  ///< At once: those of a cluster.

  matmul_input input{};
  std::uint8_t* misfits = nullptr;  ///< Whether a group has a token that the usual scale does not fit.
  float* largest = nullptr;         ///< [block of rows][token]

  halved_results() = default;
  halved_results(float* floats, int tokens, int column_tiles)
      : input(reinterpret_cast<byte*>(floats), tokens),
        misfits(reinterpret_cast<std::uint8_t*>(input.end(column_tiles))),
        largest(reinterpret_cast<float*>(misfits + round_up(groups(tokens), 128))) {}

  static int groups(int tokens) { return round_up(divide_up(tokens, group_tokens), repeated_groups); }

  static bool fits(int tokens, int columns) {
    if (columns % formats::tile_columns != 0) return false;
    const std::size_t most_largest = std::size_t{1} * round_up(tokens, 8) * columns / (line_units * formats::tile_rows);
    const std::size_t bytes = matmul_input::bytes(tokens, columns / formats::tile_columns) +
                              round_up(groups(tokens), 128) + most_largest * sizeof(float);
    return bytes <= sizeof(float) * tokens * columns;
  }

  /// Tasks take the units in an order in which those of a line are neighbours.
  static TGRAPH_HOST_DEVICE int unit_at(int place) { return (place & ~15) | (place & 3) << 2 | (place >> 2 & 3); }
};

}  // namespace tgraph::gpu::detail
