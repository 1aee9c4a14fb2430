#pragma once

#include <tgraph/cuda/device/wgmma.cuh>
#include <tgraph/cuda/matmul/integer/convert.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>

namespace tgraph::gpu::detail {

/// One warp's part in a block's tasks. Both operands pass through a ring in shared memory, which the last warp to
/// leave a buffer refills.
class integer_warp {
 public:
  using sums = register_tile<int, integer_inputs::block_rows>;

  TGRAPH_DEVICE integer_warp(const integer_matmul& plan, const alarm& alarm) : plan_(plan), alarm_(alarm) {
    if (threadIdx.x < plan.buffers) {
      full(threadIdx.x).initialise(1);
      readers_done(threadIdx.x) = 0;
    }
    __syncthreads();
    wait_for_previous_kernel();
    TGRAPH_ROLLED
    for (int buffer = 0; buffer < plan.buffers; ++buffer) fetch(buffer, warp == 0);
  }

  /// The next task's products.
  TGRAPH_DEVICE void multiply(sums (&totals)[2]) {
    pin(totals[0]);
    pin(totals[1]);
    int earlier = none;
    int left = plan_.inputs.chunks;
    TGRAPH_ROLLED
    do {  // A loop that may not run at all makes ptxas wait for each wgmma.
      wait_for(full(buffer_), lap_, alarm_);
      if constexpr (has_wgmma) {
        start_as_group(totals);
        wait_for_batches<1>();
        if (earlier != none) release(earlier);
        earlier = buffer_;
      } else {
        multiply_alone(totals);
        fence_async_proxy();
        release(buffer_);
      }
      if (++buffer_ == plan_.buffers) {
        buffer_ = 0;
        ++lap_;
      }
    } while ((left -= depth) > 0);
    if constexpr (has_wgmma) {
      wait_for_batches<0>();
      pin(totals[0]);
      pin(totals[1]);
      release(earlier);
    }
  }

  TGRAPH_DEVICE transpose_buffer& own_space() const {
    return at<transpose_buffer>(control(), integer_matmul::control_bytes + warp * transpose_bytes);
  }

  const int warp = warp_index();

 private:
  static constexpr int depth = integer_matmul::depth(has_wgmma);
  static constexpr int weight_bytes = depth * integer_weights::chunk_bytes;
  static constexpr int buffer_bytes = depth * integer_matmul::chunk_bytes;

  static TGRAPH_DEVICE byte* start_of(int buffer) {
    return shared_memory() + (-shared_address(shared_memory()) & 1023) + buffer * buffer_bytes;
  }
  TGRAPH_DEVICE byte* control() const { return start_of(plan_.buffers); }
  TGRAPH_DEVICE mbarrier full(int buffer) const { return {shared_address(control() + 16 * buffer)}; }
  TGRAPH_DEVICE word& readers_done(int buffer) const { return at<word>(control(), 16 * buffer + 8); }

  TGRAPH_DEVICE void release(int buffer) { fetch(buffer, is_last_reader(readers_done(buffer), integer_matmul::warps)); }

  /// Every warp keeps count, as any may be the one that `copies`. Neighbouring blocks share weights.
  TGRAPH_DEVICE void fetch(int buffer, bool copies) {
    if (copies && next_task_ < plan_.tasks()) {
      const int row_block = next_task_ / plan_.token_blocks;
      const copy_group both(full(buffer), buffer_bytes);
      both.copy<reuse::soon>(start_of(buffer), plan_.weights.chunk(row_block, next_chunk_), weight_bytes);
      both.copy<reuse::soon>(start_of(buffer) + weight_bytes,
                             plan_.inputs.chunk(next_task_ - row_block * plan_.token_blocks, next_chunk_),
                             buffer_bytes - weight_bytes);
    }
    next_chunk_ += depth;
    if (next_chunk_ < plan_.inputs.chunks) return;
    next_chunk_ = 0;
    next_task_ += gridDim.x;
  }

  TGRAPH_DEVICE void start_as_group(sums (&totals)[2]) const {
    const auto weights = shared_operand::half_swizzled(start_of(buffer_) + 64 * integer_matmul::first_row(warp & 4, 0));
    const auto inputs = shared_operand::half_swizzled(start_of(buffer_) + weight_bytes);
    start_batch([&] {
      TGRAPH_UNROLL
      for (int i = 0; i < 4 * depth; ++i) {
        const int along = i / 2 % 2 * 32;
        start_product(
            totals[i % 2],
            weights + (i / 4 * integer_weights::chunk_bytes + 64 * integer_matmul::first_row(0, i % 2) + along),
            inputs + (i / 4 * integer_inputs::chunk_bytes + along));
      }
    });
  }

  TGRAPH_DEVICE void multiply_alone(sums (&totals)[2]) const {
    const int lane = threadIdx.x % 32;
    const byte* weights = start_of(buffer_);
    TGRAPH_UNROLL
    for (int piece = 0; piece < 4; piece += 2) {
      const auto panel = [&](int part) {
        return load_matrices(
            weights + integer_weights::offset(integer_matmul::first_row(warp, part) + lane % 16, piece + lane / 16));
      };
      const uint4 left[] = {panel(0), panel(1)};
      TGRAPH_UNROLL
      for (int group = 0; group < integer_inputs::block_rows / 8; group += 2) {
        const uint4 right = load_matrices(
            weights + weight_bytes + integer_inputs::offset(8 * (group + lane / 16) + lane % 8, piece + lane / 8 % 2));
        TGRAPH_UNROLL
        for (int part = 0; part < 2; ++part) {
          multiply_add(totals[part].values[group], left[part], right.x, right.y);
          multiply_add(totals[part].values[group + 1], left[part], right.z, right.w);
        }
      }
    }
  }

  const integer_matmul& plan_;
  const alarm& alarm_;
  int buffer_ = 0;
  word lap_ = 0;
  int next_task_ = blockIdx.x;
  int next_chunk_ = 0;
};

template <std::derived_from<ops::projection> Op>
__global__ void __launch_bounds__(32 * integer_matmul::warps, 1)
    multiply_integers(const __grid_constant__ projection_record<Op> stage, const __grid_constant__ integer_matmul plan,
                      const __grid_constant__ alarm alarm, dense_blocks blocks) {
  constexpr int units_a_warp = 2 / parameters<Op>::branches::most_matrices;
  integer_warp own(plan, alarm);
  TGRAPH_ROLLED
  for (int task = blockIdx.x; task < plan.tasks(); task += gridDim.x) {
    const int row_block = task / plan.token_blocks;
    const token_block block = blocks(task - row_block * plan.token_blocks, integer_inputs::block_rows);
    const int first_unit = (row_block * integer_matmul::warps + own.warp) * units_a_warp;
    row_values factors[2];
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i)
      factors[i / 2].of[i % 2] =
          plan.weights.factors[row_block * integer_weights::block_rows + integer_matmul::first_row(own.warp, i / 2) +
                               i % 2 * 8 + threadIdx.x % 32 / 4];
    prefetch_extras<units_a_warp>(stage, first_unit, block, integer_inputs::block_rows);
    integer_warp::sums totals[2];
    own.multiply(totals);
    const register_tile<float, integer_inputs::block_rows> products[] = {totals[0].scaled(factors[0]),
                                                                         totals[1].scaled(factors[1])};
    write_products(stage, first_unit, blocks, block, plan.inputs.factors, products, own.own_space());
  }
}

template <std::derived_from<ops::projection> Op>
void launch_integer_matmul(const projection_record<Op>& stage, const launcher& launch) {
  const integer_matmul plan(stage, launch.tokens, launch.gpu);
  convert_operands(stage, plan, launch);
  launch(multiply_integers<Op>,
         {dim3(lesser(plan.tasks(), launch.gpu.multiprocessors)), 32 * plan.warps, plan.shared_bytes}, stage, plan,
         launch.step.alarm, dense_blocks{launch.tokens});
}

}  // namespace tgraph::gpu::detail
