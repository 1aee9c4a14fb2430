#pragma once

#include <tgraph/cuda/matmul/prefill_shapes.hpp>
#include <tgraph/cuda/matmul/routing/expert_plan.hpp>
#include <tgraph/cuda/matmul/routing/sorting_space.hpp>

// A matmul of 17 to 512 tokens has too few tiles of results to fill a GPU. With stream-K, a task is 12 panels by a
// block of tokens, the tasks' column tiles are laid end to end, and each multiprocessor takes an equal run of them. It
// leaves partial sums, which a second kernel adds in a fixed order.
namespace tgraph::gpu::detail {

/// The input as halves, in the groups of a `matmul_input`. Each tile of each row has a factor of its own, so that a
/// warp can write it without knowing the rest. That is a power of two, and 1 unless the values are outside a half's
/// best range.
struct tiled_input {
  static constexpr int most_tiles = 1 << 17;  ///< Over all rows.

  byte* halves;
  float* factors;  ///< [column tile][row]
  float* squares;  ///< [row][column tile]: sums, for the norm.
  int rows;        ///< A multiple of eight.
  int column_tiles;

  TGRAPH_HOST_DEVICE byte* group(int column_tile, int row) const {
    return halves + static_cast<std::size_t>(column_tile * (rows >> 3) + (row >> 3)) * matmul_input::group_bytes;
  }
};

/// Their tiles are too small to hide the branches of a loop for all formats.
using interleaved_formats = formats::format_list<formats::q4_k, formats::q6_k>;

/// A place in the run of column tiles.
struct stream_k_cursor {
  int left;  ///< In this block's share.
  int tile;
  int row_block;
  int expert_block;
};

class stream_k_plan {
 public:
  static constexpr int warps = 12;  ///< A panel each. More would have too few registers.
  static constexpr int task_rows = warps * formats::tile_rows;
  static constexpr int most_tokens = 512;
  static constexpr int most_narrow_tokens = 64;  ///< In a block, for the kernel that needs fewer registers.
  static constexpr int most_matrices = 12;
  static constexpr int most_buffers = 3;  ///< In a ring.
  static constexpr int factor_bytes = 640;
  static constexpr int control_bytes = 3072;

  struct matrix {
    const byte* data;
    format_id format;
    std::uint16_t tile_bytes;
    int first_panel;
    int expert_stride;  ///< In panels.
  };

  matrix matrices[most_matrices] = {};
  int matrix_count = 0;
  int panels = 0;
  int row_blocks = 0;
  int column_tiles = 0;
  int tokens = 0;
  int block_tokens = 0;  ///< A multiple of eight.
  int token_blocks = 1;  ///< Dense ones run side by side, and so share weights through L2.
  int shares = 0;        ///< For each of those. 0 if another kernel is to be used.
  bool is_interleaved = false;
  expert_blocks experts{};

  int input_buffers = 0;
  int input_bytes = 0;  ///< Of one buffer, like `weight_bytes`.
  int weight_buffers = 0;
  int weight_bytes = 16;
  codebook_layout codebooks;

  tiled_input input{};
  float* first_sums = nullptr;  ///< [row of the input][panel][16], from the share in which a task starts.
  float* later_sums = nullptr;  ///< [token block][share][token][task_rows], of the task that a share starts within.

  stream_k_plan() = default;

  /// Consecutive stages alternate their `parity`, since one writes the next's sums of squares while it reads its own.
  stream_k_plan(const projection_core& stage, int step_tokens, const device_limits& gpu, int parity = 0)
      : tokens(step_tokens) {
    const expert_plan* routed = stage.experts_offset != 0 ? &experts_of(stage) : nullptr;
    if (tokens > most_tokens || stage.is_direct(tokens) || !list_matrices(stage, routed, gpu) ||
        !fit_shared_memory(gpu, routed))
      return;
    const int rows = round_up(routed != nullptr ? sorting_space(routed->choice, tokens, block_tokens).rows : tokens, 8);
    if (rows * column_tiles > tiled_input::most_tiles || first_sums_bytes(rows) > most_first_sums_bytes) return;
    if (routed == nullptr ? suits_whole_tasks(gpu) : !fits_sorting_space(*routed, stage.scratch)) return;
    shares = gpu.multiprocessors / token_blocks;

    auto* const small = reinterpret_cast<float*>(stage.scratch + sorting_bytes);
    input = {stage.scratch + fixed_bytes, small, small + (1 + parity) * tiled_input::most_tiles, rows, column_tiles};
    first_sums = reinterpret_cast<float*>(input.halves + halves_bytes(stage, routed, rows));
    later_sums = first_sums + std::size_t{1} * rows * width();
  }

  /// Enough for any step of up to so many tokens.
  static std::size_t scratch_bytes(const projection_core& stage, int step_tokens, const device_limits& gpu) {
    stream_k_plan plan;
    const expert_plan* routed = stage.experts_offset != 0 ? &experts_of(stage) : nullptr;
    if (!plan.list_matrices(stage, routed, gpu) || step_tokens <= 1) return 0;
    const int tokens = lesser(step_tokens, most_tokens);
    const int rows =
        lesser<std::size_t>(round_up(routed != nullptr ? sorting_space(routed->choice, tokens, 8).rows : tokens, 8),
                            most_first_sums_bytes / plan.first_sums_bytes(8) * 8);
    return fixed_bytes + halves_bytes(stage, routed, rows) + plan.first_sums_bytes(rows) +
           sizeof(float) * gpu.multiprocessors * lesser(round_up(tokens, 16), 8 * plan.most_groups(gpu)) * task_rows;
  }

  /// The start of the scratch, which the stage before must leave alone if it writes an input of so many columns.
  static std::size_t input_space(int columns) {
    return fixed_bytes + std::size_t{2} * most_tokens * round_up(columns, formats::tile_columns);
  }

  bool is_chosen() const { return shares > 0; }
  bool is_narrow() const { return block_tokens <= most_narrow_tokens; }
  TGRAPH_HOST_DEVICE bool is_sorted() const { return experts.blocks != nullptr; }
  TGRAPH_HOST_DEVICE int width() const { return row_blocks * task_rows; }

  // Bytes into shared memory. The mbarriers come first.
  static TGRAPH_HOST_DEVICE int factors_offset(int buffer) { return 1024 + buffer * factor_bytes; }
  TGRAPH_HOST_DEVICE int inputs_offset(int buffer) const { return control_bytes + buffer * input_bytes; }
  TGRAPH_HOST_DEVICE int weights_offset(int buffer, int warp) const {
    return inputs_offset(input_buffers) + (buffer * warps + warp) * weight_bytes;
  }

  /// The column tiles in a share, when the tokens' choices make so many blocks. A dense matmul has one.
  TGRAPH_HOST_DEVICE int share_tiles(int expert_blocks) const {
    return divide_up(expert_blocks * row_blocks * column_tiles, shares);
  }

  TGRAPH_HOST_DEVICE stream_k_cursor start_of(int share, int expert_blocks) const {
    const int each = share_tiles(expert_blocks);
    const int task = share * each / column_tiles;
    return {lesser(each, expert_blocks * row_blocks * column_tiles - share * each), share * each - task * column_tiles,
            task % row_blocks, task / row_blocks};
  }

  /// True if that starts another task.
  TGRAPH_HOST_DEVICE bool advance(stream_k_cursor& at) const {
    --at.left;
    if (++at.tile < column_tiles) return false;
    at.tile = 0;
    if (++at.row_block == row_blocks) {
      at.row_block = 0;
      ++at.expert_block;
    }
    return true;
  }

  TGRAPH_HOST_DEVICE void skip_task(stream_k_cursor& at) const {
    at.left -= column_tiles - 1 - at.tile;
    at.tile = column_tiles - 1;
    advance(at);
  }

  TGRAPH_HOST_DEVICE const matrix& matrix_of(int panel) const {
    int index = matrix_count - 1;
    while (panel < matrices[index].first_panel) --index;
    return matrices[index];
  }

 private:
  static constexpr std::size_t sorting_bytes = 256 << 10;
  static constexpr std::size_t fixed_bytes = sorting_bytes + 3 * sizeof(float) * tiled_input::most_tiles;
  static constexpr std::size_t most_first_sums_bytes = 48 << 20;

  /// Two tiles for each warp keep memory busy. Deeper queues starve some multiprocessors and delay the inputs: five
  /// made a step of 32 tokens 7% slower on an H100.
  static constexpr int most_weight_buffers = 2;

  int most_groups(const device_limits& gpu) const { return is_interleaved ? 18 : gpu.has_wgmma ? 16 : 8; }

  std::size_t first_sums_bytes(int rows) const { return sizeof(float) * rows * width(); }

  /// With room for the next stage's, which this one may write.
  static std::size_t halves_bytes(const projection_core& stage, const expert_plan* routed, int rows) {
    const int columns =
        routed != nullptr ? greater(routed->columns, routed->rows) : greater(stage.input.columns, stage.branch(0).rows);
    return std::size_t{2} * rows * round_up(columns, formats::tile_columns);
  }

  bool list_matrices(const projection_core& stage, const expert_plan* routed, const device_limits& gpu) {
    is_interleaved = gpu.has_wgmma;
    for (int index = 0; index < stage.branch_count; ++index) {
      const projection_branch& owner = stage.branch(index);
      for (int part = 0; part < owner.matrices; ++part) {
        if (matrix_count == most_matrices) return false;
        const panel& first = owner.first_panels[part];
        matrices[matrix_count++] = {first.data, first.format, first.tile_bytes, panels,
                                    routed != nullptr ? routed->panel_strides[part] : 0};
        // Four warps multiply together, so they must run the same loop.
        is_interleaved = is_interleaved && interleaved_formats::contains(first.format) && panels % 4 == 0;
        panels += routed != nullptr ? routed->units : owner.end_unit - owner.first_unit;
        if (first.format != format_id::f32) weight_bytes = greater<int>(weight_bytes, first.tile_bytes);
        books_.add(first.format);
      }
    }
    row_blocks = divide_up(panels, warps);
    column_tiles = routed != nullptr ? routed->column_tiles : stage.layout.column_tiles;
    return stage.has_aligned_results && (routed == nullptr || routed->rows % 4 == 0);
  }

  /// Takes the largest blocks of tokens that leave each warp a buffer for weights.
  bool fit_shared_memory(const device_limits& gpu, const expert_plan* routed) {
    codebooks = {books_, gpu.shared_bytes};
    const int room = gpu.shared_bytes - codebooks.bytes - control_bytes - 1024;  // The inputs are aligned.
    const int step = gpu.has_wgmma ? 8 : 16;
    const int fitting = (room - warps * weight_bytes) / (2 * matmul_input::group_bytes);
    const int most = 8 * lesser(fitting, most_groups(gpu)) / step * step;
    if (most < 16) return false;
    if (routed != nullptr) {
      const int usual = divide_up(tokens * routed->choice.used, routed->choice.experts);
      if (usual > 64) return false;
      block_tokens = lesser(most, round_up(lesser(tokens, 2 * usual + 16), step));
    } else {
      token_blocks = divide_up(tokens, most);
      block_tokens = round_up(divide_up(tokens, token_blocks), step);
    }
    input_bytes = block_tokens / 8 * matmul_input::group_bytes;
    const int for_inputs = lesser(96 << 10, room - 2 * warps * weight_bytes);
    input_buffers = greater(2, lesser(most_buffers, for_inputs / input_bytes));
    weight_buffers = lesser(most_weight_buffers, (room - input_buffers * input_bytes) / (warps * weight_bytes));
    return token_blocks <= gpu.multiprocessors;
  }

  /// Tasks of 16 panels that need not be cut save the sums' trip through memory. That pays once they are many, and
  /// their blocks of tokens are full.
  bool suits_whole_tasks(const device_limits& gpu) const {
    const int size = detail::block_tokens(gpu);
    return 4 * tokens > 3 * size && divide_up(panels, 16) * divide_up(tokens, size) >= 2 * gpu.multiprocessors;
  }

  bool fits_sorting_space(const expert_plan& routed, byte* scratch) {
    const sorting_space space(routed.choice, tokens, block_tokens);
    experts = space.place(scratch, routed);
    return space.bytes() <= sorting_bytes &&
           std::int64_t{space.blocks} * row_blocks * column_tiles < 1 << 21;  // For `small_quotient`.
  }

  codebook_set books_;
};

}  // namespace tgraph::gpu::detail
