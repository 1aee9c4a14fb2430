#pragma once

#include <tgraph/cuda/matmul/projection_record.hpp>
#include <tgraph/plan/stages/experts.hpp>

// In a short step a token's experts make one matrix: one below another, or side by side if their products are summed.
// Only the producer knows where the tiles come from, and the consumers run an ordinary projection of one token.
namespace tgraph::gpu::detail {

struct expert_plan {
  expert_choice choice;
  int rows;  ///< Of one expert, like the next three.
  int columns;
  int units;
  int column_tiles;
  int panel_strides[projection_branch::most_matrices];  ///< From one expert to the next.
  bool has_dense_input;
  const float* biases[projection_branch::most_matrices] = {};  ///< For one expert after another.
  int early_choices = 0;  ///< How many go to L2 while the rest are made, when memory would otherwise be idle.
  int early_bytes[projection_branch::most_matrices] = {};  ///< A block's share of one expert.
  bool counts_uses = false;
  cache_entry* cache = nullptr;  ///< Null unless the matrices are in host memory, with copies of some in `slots`.
  const byte* slots[projection_branch::most_matrices] = {};

  void plan_early_reads(const projection_branch& owner, int blocks) {
    constexpr std::size_t bytes_while_choosing = 28 << 10;  // For each block: about a microsecond's worth.
    std::size_t shares[projection_branch::most_matrices] = {};
    for (int part = 0; part < owner.matrices; ++part)
      shares[part] = formats::tiled_bytes(owner.first_panels[part].format, rows, columns) / blocks / 128 * 128;
    const std::size_t both = shares[0] + shares[1];
    if (!choice.routes() || both == 0 || both > bytes_while_choosing) return;
    early_choices = lesser(choice.used / 2, static_cast<int>(bytes_while_choosing / both));
    for (int part = 0; part < owner.matrices; ++part) early_bytes[part] = static_cast<int>(shares[part]);
  }

  /// In a sum, each expert's columns fill whole tiles.
  TGRAPH_DEVICE bool is_padding(int column) const { return column % (column_tiles * formats::tile_columns) >= columns; }

  /// For a `column` of a tile of the joined matrix, with `left` from there to its end: makes it a place in the input,
  /// and `left` count only its own expert's.
  TGRAPH_DEVICE void skip_padding(int tile, int& column, int& left) const {
    const int rank = small_quotient(tile, column_tiles);
    column -= rank * (column_tiles * formats::tile_columns - choice.input_stride);
    left = lesser(left, columns - (column - rank * choice.input_stride));
  }

  /// A block can hold only one input. So the matrices of a stack take the units in turn, and a multiple of their number
  /// of blocks share them.
  TGRAPH_DEVICE bool keep_to_one(int block, int& blocks) const {
    blocks = small_quotient(blocks, choice.used) * choice.used;
    return block < blocks;
  }

  /// The matrix of a unit or of a block.
  TGRAPH_DEVICE int place_in_stack(int unit) const { return unit - small_quotient(unit, choice.used) * choice.used; }

  /// Where a unit would be if the matrices lay one below another.
  TGRAPH_DEVICE int unstacked(int unit) const {
    return place_in_stack(unit) * units + small_quotient(unit, choice.used);
  }

  /// The index of a result, from its row in the joined matrix, where each expert fills whole units.
  TGRAPH_DEVICE int result_at(int row, int in_padding) const {
    const int rank = small_quotient(row >> 4, units);
    row -= rank * units * formats::tile_rows;
    return row < rows ? rank * rows + row : in_padding;
  }
};

TGRAPH_HOST_DEVICE const expert_plan& experts_of(const projection_core& stage) {
  return *reinterpret_cast<const expert_plan*>(reinterpret_cast<const byte*>(&stage) + stage.experts_offset);
}

}  // namespace tgraph::gpu::detail
