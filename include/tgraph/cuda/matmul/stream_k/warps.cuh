#pragma once

#include <tgraph/cuda/matmul/stream_k/sums.cuh>

// The warps that multiply. Each has one panel of a task.
namespace tgraph::gpu::detail {

/// What both kinds share: their place in the rings, and the walk through the block's tasks.
class stream_k_warp {
 public:
  TGRAPH_DEVICE stream_k_warp(const stream_k_plan& plan, const byte* shared, int warp, const alarm& alarm)
      : plan_(plan),
        shared_(shared),
        alarm_(alarm),
        warp_(warp),
        weights_(shared, 1 + warp / 4, plan.weight_buffers),
        inputs_(shared, 0, plan.input_buffers) {}

 protected:
  /// Calls `visit(start, end_tile, format, tokens)` for each task, or as much of it as is in the share.
  TGRAPH_DEVICE void for_each_task(std::invocable<stream_k_cursor, int, format_id, token_range> auto visit) const {
    stream_k_cursor at = plan_.start_of(blockIdx.x, count_expert_blocks(plan_));
    TGRAPH_ROLLED
    for (token_range tokens{}; at.left > 0; plan_.skip_task(at)) {
      if (tokens.count == 0 || at.row_block == 0) tokens = token_range::of(plan_, at);
      visit(at, lesser(at.tile + at.left, plan_.column_tiles),
            plan_.matrix_of(weight_stream::panel_of(plan_, at, warp_)).format, tokens);
    }
  }

  /// A product's width is part of the instruction, so this searches for it.
  template <int Least, int Most> static TGRAPH_DEVICE void with_groups(int groups, auto visit) {
    constexpr int middle = (Least + Most) / 2;
    if constexpr (Least == Most) {
      visit.template operator()<Most>();
    } else if (groups <= middle) {
      with_groups<Least, middle>(groups, visit);
    } else {
      with_groups<middle + 1, Most>(groups, visit);
    }
  }

  // Of the rings' current buffers.
  TGRAPH_DEVICE const byte* weights() const { return shared_ + plan_.weights_offset(weights_.buffer, warp_); }
  TGRAPH_DEVICE const byte* inputs() const { return shared_ + plan_.inputs_offset(inputs_.buffer); }
  TGRAPH_DEVICE const float* factors() const { return &at<float>(shared_, plan_.factors_offset(inputs_.buffer)); }
  TGRAPH_DEVICE shared_operand operand() const { return shared_operand::swizzled(inputs(), matmul_input::group_bytes); }

  const stream_k_plan& plan_;
  const byte* shared_;
  const alarm& alarm_;
  int lane_ = threadIdx.x % 32;
  int warp_;
  buffer_ring weights_;
  buffer_ring inputs_;
};

/// For any format and GPU: unpacks a whole tile into registers, and then multiplies it. The three groups of warps take
/// turns at the tensor cores, which gains 3% over leaving them to themselves.
template <int MostGroups> class alternating_warp : public stream_k_warp {
 public:
  static constexpr bool is_compiled = has_wgmma || MostGroups == 8;
  static constexpr int registers = MostGroups == 8 ? 128 : 160;

  using stream_k_warp::stream_k_warp;

  TGRAPH_DEVICE void run() {
    if (warp_ / 4 == 2) pass_turn();
    for_each_task([&](stream_k_cursor start, int end, format_id format, token_range tokens) TGRAPH_INLINE {
      task_sums<MostGroups> sums(tokens);
      TGRAPH_ROLLED
      for (stream_k_cursor at = start; at.tile < end; ++at.tile) add_tile(sums, at, format, tokens.groups());
      sums.write(plan_, start, warp_);
    });
    if (warp_ / 4 == 0) await_turn();
  }

 private:
  TGRAPH_DEVICE void await_turn() const {
    if constexpr (has_wgmma) sync_at_barrier(1 + warp_ / 4, 256);
  }
  TGRAPH_DEVICE void pass_turn() const {
    if constexpr (has_wgmma) arrive_at_barrier(warp_ < 8 ? 2 + warp_ / 4 : 1, 256);
  }

  TGRAPH_DEVICE void add_tile(task_sums<MostGroups>& sums, const stream_k_cursor& at, format_id format, int groups) {
    weight_tile fragments;
    row_values units = sums.units;
    weights_.wait_until_full(alarm_);
    if (format == format_id::f32) {  // Too large for a buffer.
      unpack_tile<formats::f32>(weight_stream(plan_, at, warp_).next, lane_, plan_.codebooks, fragments);
    } else {
      unpack_tile(format, weights(), lane_, plan_.codebooks, fragments, units);
    }
    weights_.release();
    sums.change_units(units);

    inputs_.wait_until_full(alarm_);
    const bool is_scaled = sums.must_scale(factors());
    if (is_scaled) sums.template scale_tokens<true>(factors());
    multiply(sums.tile, fragments, groups);
    if (is_scaled) sums.template scale_tokens<false>(factors());
    inputs_.release();
  }

  TGRAPH_DEVICE void multiply(register_tile<float, 8 * MostGroups>& sums, weight_tile& fragments, int groups) const {
    if constexpr (has_wgmma) {
      const shared_operand right = operand();
      with_groups<1, MostGroups>(groups, [&]<int Groups>() TGRAPH_INLINE {
        const auto start = [&] {
          TGRAPH_UNROLL
          for (int step = 0; step < 16; ++step)
            start_product<8 * Groups>(sums.values, fragments.squares[step], right + matmul_input::offset(0, 2 * step));
        };
        await_turn();
        multiply_as_group(sums, fragments, start, [this] { pass_turn(); });
      });
    } else {
      TGRAPH_UNROLL
      for (int pair = 0; pair < MostGroups / 2; ++pair) {
        if (2 * pair >= groups) break;
        TGRAPH_UNROLL
        for (int step = 0; step < 16; ++step) {
          const uint4 both = input_tile{inputs()}.square<false>(pair, step);
          multiply_add(sums.values[2 * pair], fragments.squares[step], both.x, both.z);
          multiply_add(sums.values[2 * pair + 1], fragments.squares[step], both.y, both.w);
        }
      }
    }
  }
};

/// For Hopper and the `interleaved_formats`: a loop for each format and width, which unpacks some steps while those
/// before are multiplied.
template <int MostGroups> class interleaving_warp : public stream_k_warp {
 public:
  static constexpr bool is_compiled = has_wgmma;
  static constexpr int registers = MostGroups == 8 ? 128 : 160;

  using stream_k_warp::stream_k_warp;

  TGRAPH_DEVICE void run() {
    for_each_task([&](stream_k_cursor start, int end, format_id format, token_range tokens) TGRAPH_INLINE {
      interleaved_formats::visit(format, [&]<class Format>(Format) TGRAPH_INLINE {
        if constexpr (formats::supported::contains(Format::id))
          with_groups<least_groups, MostGroups>(tokens.groups(), [&]<int Groups>() TGRAPH_INLINE {
            task_sums<Groups> sums(tokens);
            int tiles = end - start.tile;
            TGRAPH_ROLLED
            do add_tile<Format>(sums);  // ptxas would serialise the products of a loop that may run no times.
            while (--tiles > 0);
            sums.write(plan_, start, warp_);
          });
      });
    });
  }

 private:
  /// The wide kernel seldom has few tokens. The columns past them get stale inputs, and their sums are dropped.
  static constexpr int least_groups = MostGroups == 8 ? 1 : 8;

  template <class Format, int Groups> TGRAPH_DEVICE void add_tile(task_sums<Groups>& sums) {
    row_values units = sums.units;
    weights_.wait_until_full(alarm_);
    const auto fragments = fragments_in_units<Format>(weights(), lane_, plan_.codebooks, units);
    weights_.release();
    inputs_.wait_until_full(alarm_);
    const bool is_scaled = sums.must_scale(factors());
    if constexpr (six_bit_format<Format>) sums.change_units(units);
    if (__builtin_expect(is_scaled, false)) sums.template scale_tokens<true>(factors());
    const shared_operand right = operand();
    multiply_in_batches<16, 4>(
        sums.tile, [&](int step) TGRAPH_INLINE { return fragments[step]; },
        [&](int step, const uint4& left) TGRAPH_INLINE {
          start_product<8 * Groups>(sums.tile.values, left, right + matmul_input::offset(0, 2 * step));
        });
    if (__builtin_expect(is_scaled, false)) sums.template scale_tokens<false>(factors());
    inputs_.release();
  }
};

}  // namespace tgraph::gpu::detail
