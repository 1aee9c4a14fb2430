#pragma once

#include <tgraph/cuda/device/element_type.hpp>
#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/formats/tile.hpp>
#include <tgraph/plan/stages/projection.hpp>

#include <cstring>
#include <utility>

// A panel is one row of tiles. A unit is the panels behind 16 outputs: one from each matrix of a branch.
namespace tgraph::gpu::detail {

struct alignas(16) panel {
  const byte* data;
  format_id format;
  std::uint16_t tile_bytes;
  std::uint16_t chunk_shift;

  TGRAPH_DEVICE int chunks(int tiles) const { return ((tiles - 1) >> chunk_shift) + 1; }
};

/// 256 inputs as bytes, ordered so that a lane's loads are 16 wide, and then a scale and a sum for every 32.
inline constexpr int coded_input_bytes = 320;
inline constexpr int float_input_bytes = 1024;

/// How a one-token projection lays out shared memory: the warps' sums of squares, the inputs in the forms that its
/// matrices need, and each warp's part of each product.
struct gemv_layout {
  static constexpr int coded_offset = block_warps * sizeof(float);

  int column_tiles;
  int float_offset;
  int partials_offset;
  int units_at_once;
  int unit_bytes;
  int inverse_tiles;     ///< In units of 2^-16, for dividing numbers up to 16.
  bool has_plain_input;  ///< Dense and aligned, if only for each expert, so that it can be read by fours.
  bool shares_input;     ///< Otherwise a warp multiplies only tiles whose input it read, and waits for no other.

  TGRAPH_HOST_DEVICE int sharing_warps() const { return lesser(column_tiles, block_warps); }
};

/// One result of a projection.
struct alignas(16) projection_branch {
  static constexpr int most_matrices = 2;

  panel first_panels[most_matrices];
  const float* biases[most_matrices];
  output_view y;
  int first_unit;
  int end_unit;
  int rows;
  int matrices;
  int first_extra;
  int extras;
  float scales[most_matrices] = {1, 1};
  const float* addends[most_matrices] = {};
};

/// A projection without its type, so that all of a plan's share their code. Its branches follow it in memory, and then
/// their other operands.
struct alignas(16) projection_core {
  static constexpr int spread_blocks = 4;  ///< For each unit of `spread_rows`.

  projection_input input;
  gemv_layout layout{};
  int units = 0;
  int branch_count;
  int most_matrices;
  bool has_extras;
  bool is_weighted = false;  ///< Its input is a sum's, with a weight for each expert.
  bool has_prologue = false;
  bool is_narrow = false;  ///< A few blocks have all its rows, as with a router.
  bool has_addends = false;
  bool is_stacked = false;  ///< Each of its experts has an input of its own. See `expert_plan::keep_to_one`.
  element_type direct_elements = element_type::halves;
  bool converts_weights = false;  ///< To those, for a `direct_matmul`.
  bool has_padded_experts = false;
  bool has_padded_inputs = false;
  bool has_expert_biases = false;   ///< They are in its `expert_plan`.
  bool has_aligned_results = true;  ///< They, their biases and their other operands can be moved four floats at a time.
  std::uint16_t experts_offset = 0;          ///< Bytes from here to its `expert_plan`, if it has one.
  std::uint16_t least_direct_tokens = 0;     ///< From so many it is a `direct_matmul`. 0 for never.
  std::uint16_t first_spread_unit = 0xffff;  ///< It and the later ones are `spread_rows`.
  byte* scratch;

  bool is_direct(int tokens) const { return least_direct_tokens > 0 && tokens >= least_direct_tokens; }
  element_type input_elements(int tokens) const { return is_direct(tokens) ? direct_elements : element_type::halves; }

  TGRAPH_HOST_DEVICE const projection_branch& branch(int index) const {
    return reinterpret_cast<const projection_branch*>(this + 1)[index];
  }

  /// Whether each token's input is exactly that token's row of `y`.
  bool reads_plainly(const output_view& y, int columns) const {
    return experts_offset == 0 && layout.has_plain_input && input.columns == columns && input.x.data == y.data &&
           input.x.token_stride == y.token_stride;
  }

  TGRAPH_DEVICE const input_view& extra(int index) const {
    return reinterpret_cast<const input_view*>(&branch(branch_count))[index];
  }

  template <int MostBranches> TGRAPH_DEVICE int branch_of(int unit) const {
    int found = 0;
    TGRAPH_UNROLL
    for (int later = 1; later < MostBranches; ++later)
      found += later < branch_count && unit >= branch(later).first_unit;
    return found;
  }

  TGRAPH_DEVICE panel panel_of(int unit, const projection_branch& owner, int part) const {
    panel found = owner.first_panels[part];
    found.data += std::size_t{static_cast<unsigned>(unit - owner.first_unit)} *
                  static_cast<unsigned>(layout.column_tiles * found.tile_bytes);
    return found;
  }

  /// Block b owns units b, b + blocks and so on. For `count` of them from `first`, this calls
  /// `visit(branch, part, skipped, panels)` for each matrix: they have `panels` of its panels, after `skipped` units.
  TGRAPH_DEVICE void for_each_run(int first, int count, int blocks, auto visit) const {
    int skipped = 0;
    TGRAPH_ROLLED
    for (const projection_branch* each = &branch(0); skipped < count; ++each) {
      const int end = each->end_unit == units ? count : lesser(count, units_between(first, each->end_unit, blocks));
      TGRAPH_ROLLED
      for (int part = 0; part < each->matrices && end > skipped; ++part) visit(*each, part, skipped, end - skipped);
      skipped = end;
    }
  }

  static TGRAPH_DEVICE int units_between(int first, int end, int blocks) {
    return small_quotient(greater(0, end - first) + blocks - 1, blocks);
  }

  /// Calls `send(branch, part, unit, first_tile, end_tile, sharers)` for a block's panels, in the order that both one
  /// token and a few read them: by batches of units, then windows of columns, then matrices. A block spreads its share
  /// over the whole stage's time, so that uneven shares keep the total steady.
  TGRAPH_DEVICE void for_each_panel(int block, int blocks, int batch, int window, auto send) const {
    int left = units_between(block, units, blocks);
    const float sharers = units * reciprocal(left);
    TGRAPH_ROLLED
    for (int first = block; left > 0; first += batch * blocks, left -= batch) {
      TGRAPH_ROLLED
      for (int start = 0; start < layout.column_tiles; start += window) {
        const int end = lesser(start + window, layout.column_tiles);
        for_each_run(first, lesser(batch, left), blocks,
                     [&](const projection_branch& owner, int part, int skipped, int panels) TGRAPH_INLINE {
                       TGRAPH_ROLLED
                       for (int index = skipped; index < skipped + panels; ++index)
                         send(owner, part, first + index * blocks, start, end, sharers);
                     });
      }
    }
  }

  /// Spreads the last branches, if they are F32 and the blocks suffice. There may be two: a router, and the gate of a
  /// shared expert.
  void plan_spread(const stage_needs& needs) {
    if (!needs.is_persistent || has_prologue || !layout.has_plain_input || layout.column_tiles >= block_warps) return;
    for (int index = branch_count - 1; index >= greater(0, branch_count - 2); --index) {
      const projection_branch& own = branch(index);
      const int blocks = own.first_unit + spread_blocks * (units - own.first_unit);
      if (own.matrices > 1 || own.first_panels[0].format != format_id::f32 || blocks > needs.gpu.multiprocessors)
        return;
      first_spread_unit = static_cast<std::uint16_t>(own.first_unit);
    }
  }

 protected:
  void note_alignment(const float* start, int step) {
    has_aligned_results = has_aligned_results && address_of(start) % 16 == 0 && step % 4 == 0;
  }

  void finish_planning(stage_needs& needs) {
    needs.is_projection = true;
    bool has_floats = false;
    bool has_codes = false;
    for (int index = 0; index < branch_count; ++index)
      for (int part = 0; part < branch(index).matrices; ++part) {
        const format_id format = branch(index).first_panels[part].format;
        (find_format(format)->has_integer_codes() ? has_codes : has_floats) = true;
        needs.codebooks.add(format);
      }
    for (int part = 0; part < branch(0).matrices; ++part) {
      const std::size_t bytes =
          formats::tiled_bytes(branch(0).first_panels[part].format, branch(0).rows, input.columns);
      needs.reads.starts[part] = branch(0).first_panels[part].data;
      needs.reads.bytes_each = part == 0 ? bytes : lesser(bytes, needs.reads.bytes_each);
    }

    const input_view& x = input.x;
    needs.takes_several_tokens = layout.has_plain_input =
        x.layout.is_dense() && x.token_stride != 0 && address_of(x.data) % 16 == 0 && input.columns % 4 == 0;
    layout.column_tiles = divide_up(input.columns, formats::tile_columns);
    layout.inverse_tiles = 65536 / layout.column_tiles + 1;
    layout.float_offset = gemv_layout::coded_offset + (has_codes ? layout.column_tiles * coded_input_bytes : 0);
    layout.partials_offset = layout.float_offset + (has_floats ? layout.column_tiles * float_input_bytes : 0);
    layout.unit_bytes = most_matrices * layout.sharing_warps() * formats::tile_rows * sizeof(float);
    scratch = pointer_to<byte>(needs.scratch);
    needs.can_have_prologue = layout.has_plain_input;
    has_prologue = needs.has_prologue;
    is_narrow = needs.is_persistent && 4 * units <= needs.gpu.multiprocessors;
    plan_batches(needs, needs.gpu.multiprocessors);
  }

  void plan_batches(stage_needs& needs, int blocks) {
    layout.units_at_once = lesser(lesser(block_warps, 16384 / layout.unit_bytes), divide_up(units, blocks));
    const bool has_one_panel = units <= needs.gpu.multiprocessors && most_matrices == 1;  // In each block.
    layout.shares_input =
        input.gain != nullptr || has_prologue || !(has_one_panel || layout.column_tiles % block_warps == 0);
    needs.share_memory([this](int /*tokens*/) {  // A prologue has its sums where the products will be.
      return layout.partials_offset + greater(layout.units_at_once * layout.unit_bytes, block_sum_bytes);
    });
  }
};

template <std::derived_from<ops::projection> Op> struct projection_record : projection_core {
  using branches = typename parameters<Op>::branches;
  static_assert(branches::most_matrices <= projection_branch::most_matrices);

  projection_branch own_branches[branches::count]{};
  input_view own_extras[greater(branches::extras, 1)];

  projection_record(const parameters<Op>& given, stage_needs& needs) {
    input = given.input;
    branch_count = branches::count;
    most_matrices = branches::most_matrices;
    has_extras = branches::extras > 0;
    std::memcpy(own_extras, given.extras, sizeof own_extras);
    for (int index = 0; index < branches::count; ++index) {
      const int first_unit = std::exchange(units, units + divide_up(given.rows_of(index), formats::tile_rows));
      projection_branch& own = own_branches[index] = {{},
                                                      {},
                                                      given.outputs[index],
                                                      first_unit,
                                                      units,
                                                      given.rows_of(index),
                                                      branches::matrices_of(index),
                                                      branches::first_extra(index),
                                                      branches::extras_of(index)};
      for (int part = 0; part < own.matrices; ++part) {
        const matrix_view& weights = given.matrices[branches::first_matrix(index) + part];
        const int bytes = formats::tile_bytes(weights.format);
        own.first_panels[part] = {weights.data, formats::tiled_as(weights.format), static_cast<std::uint16_t>(bytes),
                                  static_cast<std::uint16_t>(chunk_shift_for(bytes))};
        own.biases[part] = weights.bias;
        own.scales[part] = weights.scale;
        own.addends[part] = weights.addend;
        has_addends = has_addends || weights.addend != nullptr;
        note_alignment(weights.bias, 0);
      }
      note_alignment(own.y.data, own.y.token_stride);
      note_alignment(own.y.data, own.rows);
    }
    for (const input_view& other : own_extras)
      note_alignment(other.data, other.layout.is_dense() || other.layout.is_one_value() ? other.token_stride : 1);
    finish_planning(needs);
  }

  TGRAPH_DEVICE int branch_of(int unit) const { return projection_core::branch_of<branches::count>(unit); }
};

}  // namespace tgraph::gpu::detail
