#pragma once

#include <tgraph/cuda/matmul/direct/halved_results.hpp>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <optional>
#include <utility>

// A long matmul whose tensor cores read both sides straight from shared memory: weights in F16 or FP8 as they are kept,
// and others once they are converted. A task is 128 tokens by up to 16 panels, and a buffer has one line of each.
namespace tgraph::gpu::detail {

struct direct_matmul {
  static constexpr int warps = 8;  ///< That multiply.
  static constexpr int copying_warps = 2;
  static constexpr int scaling_warps = 2;
  static constexpr int task_tokens = 128;
  static constexpr int most_panels = 16;
  using widths = std::integer_sequence<int, 16, 14, 12, 8, 4>;  ///< In panels. Each is an instruction of its own.
  static constexpr int band_blocks = 16;  ///< Of tokens, whose inputs stay in L2 while all the weights pass.
  static constexpr int most_branches = 8;
  static constexpr int most_buffers = 8;
  static constexpr int input_bytes = task_tokens * matmul_input::line_bytes;

  /// What goes with a buffer.
  struct alignas(16) control {
    std::uint64_t full;
    std::uint64_t free;
    int changes_units[4];  ///< For each of the scaling warps.
    /// Take the sums from this line's units to the next one's, for rows `2t`, `2t + 8`, `2t + 1` and `2t + 9`.
    float ratios[most_panels][4][4];
  };

  struct task_place {
    int token_block;
    int row_block;
  };

  element_type elements;
  int lines;
  int token_blocks;
  int panels = most_panels;  ///< In a task.
  int row_blocks = 0;
  int cluster = 1;  ///< Blocks that have the same weights, and each fetch a share of them for all.
  int buffers = 0;
  int shared_bytes = 0;
  result_form form;
  bool is_repeat = false;  ///< Of only the tokens that `halved` has flagged.
  halved_results halved{};
  const byte* converted = nullptr;  ///< The weights, if they have been converted.

  /// With experts, `count` is the most blocks of tokens that there can be.
  direct_matmul(const projection_core& stage, int count, bool has_experts, const device_limits& gpu,
                result_form results = result_form::floats)
      : elements(stage.direct_elements),
        lines(elements == element_type::e4m3 ? stage.input.columns / formats::fp8::block_values
                                             : stage.layout.column_tiles * lines_a_tile()),
        token_blocks(count),
        form(results) {
    const int all = stage.units * stage.most_matrices;
    // A narrow task waits for its inputs, and any task for its results to be written.
    const auto time = [&](int width) {
      if (form == result_form::halves && width % (halved.line_units * stage.most_matrices) != 0) return INT_MAX;
      return divide_up(divide_up(all, width) * count, gpu.multiprocessors) * (greater(width, 6) + 2);
    };
    if (gpu.has_wgmma) panels = quickest(widths{}, time);
    row_blocks = divide_up(all, panels);
    cluster = gpu.has_wgmma && !has_experts && count % 2 == 0 && gpu.multiprocessors > 1 ? 2 : 1;
    const int alignment = gpu.has_wgmma ? 1024 : 0;
    const int each = buffer_bytes() + static_cast<int>(sizeof(control));
    buffers = lesser(most_buffers, (gpu.shared_bytes - alignment) / each);
    shared_bytes = alignment + buffers * each;
  }

  TGRAPH_HOST_DEVICE int lines_a_tile() const { return elements == element_type::halves ? 4 : 2; }
  static TGRAPH_HOST_DEVICE int tile_bytes(element_type elements) {
    return elements == element_type::halves ? formats::tile<formats::f16>::bytes : formats::tile<formats::fp8>::bytes;
  }
  TGRAPH_HOST_DEVICE int buffer_bytes() const { return input_bytes + panels * formats::slab_bytes; }
  TGRAPH_HOST_DEVICE int tasks() const { return token_blocks * row_blocks; }
  /// A task's block of tokens and of rows. Tasks go through a band of the first, and then to the next rows.
  TGRAPH_HOST_DEVICE task_place place_of(int task, int band) const {
    const int first = task / (band * row_blocks) * band;
    const int blocks = band == 1 ? 1 : lesser(band, token_blocks - first);
    const int in_band = task - first * row_blocks;
    return {first + in_band % blocks, in_band / blocks};
  }
  /// Tasks take the units in the order of their places.
  TGRAPH_HOST_DEVICE int unit_at(int place) const {
    return form == result_form::halves ? halved.unit_at(place) : place;
  }

  /// Settles whether a stage is one, of which elements, and from how many tokens. A token takes `used` of its experts.
  static void choose(projection_core& stage, const stage_setting& setting, int experts = 1, int used = 1) {
    const std::optional<use> found = use_for(stage, setting, experts, used);
    if (!found || !stage.has_aligned_results || stage.has_addends) return;
    stage.direct_elements = found->elements;
    if (direct_matmul(stage, 1, true, setting.gpu).buffers < 2) return;
    stage.least_direct_tokens = static_cast<std::uint16_t>(found->least_tokens);
    stage.converts_weights = found->converts;
  }

  /// The scratch for a stage's converted weights, or for one expert's.
  static std::size_t converted_bytes(const projection_core& stage) {
    const std::size_t tiles = std::size_t{1} * stage.units * stage.most_matrices * stage.layout.column_tiles;
    return stage.converts_weights ? tiles * tile_bytes(stage.direct_elements) : 0;
  }

 private:
  struct use {
    element_type elements;
    int least_tokens;
    bool converts = false;
  };

  /// The first that suits. The thresholds are where it overtakes the kernels that unpack weights, on an H100.
  static std::optional<use> use_for(const projection_core& stage, const stage_setting& setting, int experts, int used) {
    using enum element_type;
    const bool can_be_narrow = setting.gpu.has_wgmma && experts == 1;
    // Up to 512 tokens stream-K is quicker, unless the narrowest tasks fill most of the GPU.
    const int filling_blocks = divide_up(3 * setting.gpu.multiprocessors, stage.units * stage.most_matrices);
    const int as_kept = 1 + task_tokens * (can_be_narrow ? std::clamp(filling_blocks - 1, 1, 4) : 4);
    const bool can_convert = stage.branch_count <= most_branches;
    const auto are_all = [&](format_id format) { return has_only(stage, [=](format_id id) { return id == format; }); };
    const bool has_long_rows = stage.input.columns >= stage.units * stage.most_matrices * formats::tile_rows;
    const std::pair<bool, use> uses[] = {
        {setting.prefill_type != prefill_type::floating_point && setting.gpu.has_fp8() && are_all(format_id::fp8),
         {e4m3, as_kept}},
        {can_convert && takes_integers(stage, setting.prefill_type), {integers, 385 * experts / used, true}},
        {are_all(format_id::f16), {halves, as_kept}},
        {can_convert && can_be_narrow && has_long_rows && stage.units >= 64, {halves, 1281, true}}};
    for (const auto& [suits, each] : uses)
      if (suits && each.least_tokens <= lesser(setting.most_tokens, 0xffff)) return each;
    return std::nullopt;
  }

  template <int... Width> static int quickest(std::integer_sequence<int, Width...> /*all*/, auto time) {
    return std::ranges::min({Width...}, {}, time);
  }

  static bool has_only(const projection_core& stage, std::predicate<format_id> auto is_wanted) {
    for (int index = 0; index < stage.branch_count; ++index)
      for (int part = 0; part < stage.branch(index).matrices; ++part)
        if (!is_wanted(stage.branch(index).first_panels[part].format)) return false;
    return true;
  }

  /// Unasked, only where they add little to the error of decoding: the weights are coarse anyway, and the input comes
  /// from a norm. That of a down projection has outliers that no rotation spreads enough.
  static bool takes_integers(const projection_core& stage, prefill_type wanted) {
    constexpr int most_columns = (1 << 30) / 127 / 127;
    if (wanted == prefill_type::floating_point || stage.input.columns > most_columns) return false;
    const auto is_coarse = [](format_id id) {
      return 8 * find_format(id)->block_bytes < 7 * find_format(id)->block_values;
    };
    return wanted == prefill_type::integer || (stage.input.gain != nullptr && has_only(stage, is_coarse));
  }
};

}  // namespace tgraph::gpu::detail
