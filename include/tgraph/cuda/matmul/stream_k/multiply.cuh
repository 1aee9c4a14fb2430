#pragma once

#include <tgraph/cuda/matmul/mma_matmul.cuh>
#include <tgraph/cuda/matmul/stream_k/buffers.cuh>

// The products of a stream-K matmul. It knows no epilogue, so one kernel serves all models. x counts the shares, and y
// the blocks of tokens.
namespace tgraph::gpu::detail {

/// Unpacks a tile into registers and multiplies it, in turn, for up to `MostGroups` of eight tokens. The three groups
/// of warps take turns at the tensor cores. That gains 3% over leaving them to themselves.
template <int MostGroups> class stream_k_warp {
 public:
  TGRAPH_DEVICE stream_k_warp(const stream_k_plan& plan, const byte* shared, int warp, const alarm& alarm)
      : plan_(plan),
        shared_(shared),
        alarm_(alarm),
        warp_(warp),
        weights_(shared, 1 + warp / 4, plan.weight_buffers),
        inputs_(shared, 0, plan.input_buffers) {}

  TGRAPH_DEVICE void run() {
    stream_k_cursor at = plan_.start_of(blockIdx.x, count_expert_blocks(plan_));
    if (warp_ / 4 == 2) pass_turn();
    TGRAPH_ROLLED
    for (token_range tokens{}; at.left > 0; plan_.skip_task(at)) {
      if (tokens.count == 0 || at.row_block == 0) tokens = token_range::of(plan_, at);
      run_task(at, tokens);
    }
    if (warp_ / 4 == 0) await_turn();
  }

 private:
  using sum_tile = register_tile<float, 8 * MostGroups>;

  TGRAPH_DEVICE void await_turn() const {
    if constexpr (has_wgmma) sync_at_barrier(1 + warp_ / 4, 256);
  }
  TGRAPH_DEVICE void pass_turn() const {
    if constexpr (has_wgmma) arrive_at_barrier(warp_ < 8 ? 2 + warp_ / 4 : 1, 256);
  }

  /// Or as much of it as is in the share.
  TGRAPH_DEVICE void run_task(const stream_k_cursor& start, token_range range) {
    const format_id format = plan_.matrix_of(weight_stream::panel_of(plan_, start, warp_)).format;
    const int tokens = range.count;
    const int end = lesser(start.tile + start.left, plan_.column_tiles);
    sum_tile sums;
    row_values units{};
    TGRAPH_ROLLED
    for (int tile = start.tile; tile < end; ++tile) {
      weight_tile fragments;
      const row_values before = units;
      weights_.wait_until_full(alarm_);
      if (format == format_id::f32) {  // Too large for a buffer.
        const weight_stream source(plan_, {1, tile, start.row_block, start.expert_block}, warp_);
        unpack_tile<formats::f32>(source.next, lane_, plan_.codebooks, fragments);
      } else {
        unpack_tile(format, shared_ + plan_.weights_offset(weights_.buffer, warp_), lane_, plan_.codebooks, fragments,
                    units);
      }
      weights_.release();
      if (tile > start.tile && __any_sync(all_lanes, units[0] != before[0] || units[1] != before[1]) != 0)
        scale_rows(sums, {{before[0] * reciprocal(units[0]), before[1] * reciprocal(units[1])}});

      inputs_.wait_until_full(alarm_);
      const bool is_scaled = has_factors(tokens);
      if (is_scaled) scale<true>(sums, tokens);
      multiply(sums, fragments, (tokens + 7) >> 3);
      if (is_scaled) scale<false>(sums, tokens);
      inputs_.release();
    }
    if (units[0] != 0) scale_rows(sums, units);
    write(sums, start, range);
  }

  TGRAPH_DEVICE const float* factors() const { return &at<float>(shared_, plan_.factors_offset(inputs_.buffer)); }

  TGRAPH_DEVICE bool has_factors(int tokens) const {
    const float4 own = reinterpret_cast<const float4*>(factors())[lane_];
    const int left = tokens - 4 * lane_;
    return __any_sync(all_lanes, (left > 0 && own.x != 1) | (left > 1 && own.y != 1) | (left > 2 && own.z != 1) |
                                     (left > 3 && own.w != 1)) != 0;
  }

  /// Factors are powers of two, so the sums go into a tile's units and back without rounding.
  template <bool Inverse> TGRAPH_DEVICE void scale(sum_tile& sums, int tokens) const {
    const float* own = factors() + 2 * (opaque(lane_) & 3);
    TGRAPH_UNROLL
    for (int group = 0; group < MostGroups && 8 * group < tokens; ++group) {
      TGRAPH_UNROLL
      for (int i = 0; i < 4; ++i) {
        const word bits = __float_as_uint(own[8 * group + i % 2]);
        sums.values[group][i] *= __uint_as_float(Inverse ? (254 << 23) - bits : bits);
      }
    }
  }

  TGRAPH_DEVICE void multiply(sum_tile& sums, weight_tile& fragments, int groups) const {
    const byte* start = shared_ + plan_.inputs_offset(inputs_.buffer);
    if constexpr (has_wgmma) {
      multiply_groups<1, MostGroups>(sums, fragments, shared_operand::swizzled(start, matmul_input::group_bytes),
                                     groups);
    } else {
      TGRAPH_UNROLL
      for (int pair = 0; pair < MostGroups / 2; ++pair) {
        if (2 * pair >= groups) break;
        TGRAPH_UNROLL
        for (int step = 0; step < 16; ++step) {
          const uint4 both = input_tile{start}.square<false>(pair, step);
          multiply_add(sums.values[2 * pair], fragments.squares[step], both.x, both.z);
          multiply_add(sums.values[2 * pair + 1], fragments.squares[step], both.y, both.w);
        }
      }
    }
  }

  /// A product's width is part of the instruction, so this searches for it.
  template <int Least, int Most, class Sums>
  TGRAPH_DEVICE void multiply_groups(Sums& sums, weight_tile& fragments, shared_operand inputs, int groups) const {
    constexpr int middle = (Least + Most) / 2;
    if constexpr (Least == Most) {
      const auto start = [&] {
        TGRAPH_UNROLL
        for (int step = 0; step < 16; ++step)
          start_product<8 * Most>(sums.values, fragments.squares[step], inputs + matmul_input::offset(0, 2 * step));
      };
      await_turn();
      multiply_as_group(sums, fragments, start, [this] { pass_turn(); });
    } else if (groups <= middle) {
      multiply_groups<Least, middle>(sums, fragments, inputs, groups);
    } else {
      multiply_groups<middle + 1, Most>(sums, fragments, inputs, groups);
    }
  }

  TGRAPH_DEVICE void write(const sum_tile& sums, const stream_k_cursor& start, token_range tokens) const {
    const bool is_first = start.tile == 0;
    const int stride = is_first ? plan_.width() : stream_k_plan::task_rows;
    float* to = is_first ? plan_.first_sums + tokens.first * stride + start.row_block * stream_k_plan::task_rows
                         : plan_.later_sums + (blockIdx.y * gridDim.x + blockIdx.x) * plan_.block_tokens * stride;
    const int own = 2 * (lane_ & 3);
    to += own * stride + warp_ * formats::tile_rows + (lane_ >> 2);
    TGRAPH_UNROLL
    for (int group = 0; group < MostGroups; ++group, to += 8 * stride) {
      if (8 * group >= tokens.count) break;
      TGRAPH_UNROLL
      for (int i = 0; i < 4; ++i)
        store_if(8 * group + own + i % 2 < tokens.count, to + i % 2 * stride + i / 2 * 8, sums.values[group][i]);
    }
  }

  const stream_k_plan& plan_;
  const byte* shared_;
  const alarm& alarm_;
  int lane_ = threadIdx.x % 32;
  int warp_;
  buffer_ring weights_;
  buffer_ring inputs_;
};

inline constexpr int stream_k_threads = 32 * (stream_k_plan::warps + 4);

template <int MostGroups> TGRAPH_DEVICE void run_stream_k(const stream_k_plan& plan, const alarm& alarm) {
  byte* shared = shared_memory() + uniform(-shared_address(shared_memory()) & 1023);
  buffer_ring::initialise(shared);
  fill_codebooks(plan.codebooks, stream_k_threads);
  __syncthreads();
  const int warp = warp_index();
  if (warp < stream_k_plan::warps) {
    take_registers<MostGroups == 8 ? 128 : 160>();
    return stream_k_warp<MostGroups>(plan, shared, warp, alarm).run();
  }
  give_up_registers<32>();
  if (warp == stream_k_plan::warps + 3) return fetch_inputs(plan, shared, alarm);
  fetch_weights(plan, shared, warp - stream_k_plan::warps, alarm);
}

/// The last four warps fetch. The experts' blocks are two kernels old, so it may read them before it waits.
///
/// For up to 64 tokens it leaves enough registers, so that the fix-up and then the next product can start
/// beside it.
template <int MostGroups>
__global__ void __maxnreg__(MostGroups == 8 && has_wgmma ? 104 : 128)
    multiply_stream_k([[maybe_unused]] const __grid_constant__ stream_k_plan plan,
                      [[maybe_unused]] const __grid_constant__ alarm alarm) {
  if constexpr (has_wgmma || MostGroups == 8) run_stream_k<MostGroups>(plan, alarm);
}

// Templates, so that only files that call them compile their kernels.

template <int = 0> void launch_stream_k(const stream_k_plan& plan, const launcher& launch) {
  launch(plan.is_narrow() ? multiply_stream_k<8> : multiply_stream_k<16>,
         {dim3(plan.shares, plan.token_blocks), stream_k_threads, launch.gpu.shared_bytes}, plan, launch.step.alarm);
}

template <int = 0>
void launch_preparation(const projection_core& stage, const stream_k_plan& plan, const expert_choice& choice,
                        const launcher& launch) {
  launch(prepare_tiles<>, tile_warps::shape(plan.tokens * greater(choice.used, 1) * plan.column_tiles, 16, launch.gpu),
         stage.input, stage.layout.has_plain_input, plan, greater(choice.used, 1), choice.input_stride);
}

#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_stream_k<>(const stream_k_plan&, const launcher&);
extern template void launch_preparation<>(const projection_core&, const stream_k_plan&, const expert_choice&,
                                          const launcher&);
#endif

}  // namespace tgraph::gpu::detail
