#pragma once

#include <tgraph/cuda/attention/batch_plan.hpp>
#include <tgraph/cuda/attention/decode_tiles.cuh>
#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/stream_k/input.cuh>

// Attention for the sequences that have one token in a long step, once the cache has that too. x counts the bundles,
// and y the tasks.
namespace tgraph::gpu::detail {

template <int Width, cell_type Type> class batch_attention_block {
 public:
  TGRAPH_DEVICE batch_attention_block(const attention_core& core, const batch_attention_plan& plan,
                                      const step_view& step, const decode_task& task)
      : core_(core),
        plan_(plan),
        step_(step),
        task_(task),
        row_(step.rows[task.token]),
        cached_head_(small_quotient(blockIdx.x, plan.bundles_a_head)),
        state_(core.keys, warp_, lane_) {
    const int skipped = (blockIdx.x - cached_head_ * plan.bundles_a_head) * bundle_heads;
    first_head_ = cached_head_ * core.group + skipped;
    heads_ = lesser(bundle_heads, core.group - skipped);
  }

  TGRAPH_DEVICE void run(int buffers, const tiled_input& next) {
    const int last = row_.index;
    const int first = core_.first_visible(last);
    const int all_tiles = last / tile_positions + 1 - first / tile_positions;
    const int tiles_each = divide_up(all_tiles, task_.splits);
    const int first_tile = first / tile_positions + task_.split * tiles_each;
    const int tiles = lesser(tiles_each, all_tiles - task_.split * tiles_each);

    if (threadIdx.x < buffers) full(threadIdx.x).initialise(1);
    __syncthreads();
    const float sinks[] = {sink_of(0), sink_of(1)};
    TGRAPH_ROLLED
    for (int tile = warp_; tile < lesser(tiles, buffers); tile += plan_.warps) fetch(first_tile + tile, tile);
    wait_for_previous_kernel();
    read_queries();
    __syncthreads();

    const byte* own_query = query(lesser(lane_ >> 2, heads_ - 1)) + 4 * (lane_ & 3);
    TGRAPH_ROLLED
    for (int tile = 0, buffer = 0, lap = 0; tile < tiles; ++tile) {
      const int start = (first_tile + tile) * tile_positions;
      wait_for(full(buffer), lap, step_.alarm);
      state_.add(keys_in(buffer), keys_in(buffer) + core_.keys.tile_bytes, own_query, first - start, last - start,
                 core_.softcap * log2_of_e);
      if (tile + buffers < tiles) {
        fence_async_proxy();
        __syncthreads();
        if (warp_ == tile % 2) fetch(first_tile + tile + buffers, buffer);
      }
      if (++buffer == buffers) {
        buffer = 0;
        ++lap;
      }
    }
    state_.sum_totals();
    if (task_.splits == 1 || gather_splits()) write(sinks, next);
  }

 private:
  static TGRAPH_DEVICE mbarrier full(int buffer) { return {shared_address(shared_memory() + 8 * buffer)}; }
  TGRAPH_DEVICE byte* query(int head) const { return shared_memory() + plan_.control_bytes + head * plan_.query_bytes; }
  TGRAPH_DEVICE byte* keys_in(int buffer) const {
    return shared_memory() + plan_.buffers_offset() + buffer * plan_.buffer_bytes;
  }

  TGRAPH_DEVICE float sink_of(int own) const {
    return load_from_l2(core_.sinks.at(0, first_head_ + lesser(2 * (lane_ & 3) + own, heads_ - 1)));
  }

  /// Only the last tile has anything of this step.
  TGRAPH_DEVICE void fetch(int tile, int buffer) const {
    const byte* keys = core_.keys.tile(step_.pages_of(row_), cached_head_, tile * tile_positions);
    const byte* values = core_.values.tile(step_.pages_of(row_), cached_head_, tile * tile_positions);
    if (tile == row_.index / tile_positions) wait_for_previous_kernel();
    const copy_group copies(full(buffer), plan_.buffer_bytes);
    copies.copy<reuse::never>(keys_in(buffer), keys, core_.keys.tile_bytes);
    copies.copy<reuse::never>(keys_in(buffer) + core_.keys.tile_bytes, values, core_.keys.tile_bytes);
  }

  TGRAPH_DEVICE void read_queries() const {
    const int pieces = (core_.keys.head_size + 15) >> 4 << 1;  // Of eight halves.
    const auto* from = reinterpret_cast<const float4*>(plan_.queries) +
                       (std::size_t{1} * task_.token * core_.keys.heads * core_.group + first_head_) * pieces;
    TGRAPH_ROLLED
    for (int piece = threadIdx.x; piece < heads_ * pieces; piece += 32 * plan_.warps) {
      const int head = small_quotient(piece, pieces);
      at<float4>(query(head), 16 * (piece - head * pieces)) = load_from_l2(from + piece);
    }
  }

  /// True in the warp that ends last among those with these values. It then holds the sum over all splits, in order.
  TGRAPH_DEVICE bool gather_splits() {
    const auto owner = [&](int split) {
      return ((task_.first_partial + split) * plan_.bundles + blockIdx.x) * plan_.warps + warp_;
    };
    const auto partial = [&](int split) {
      return reinterpret_cast<float4*>(plan_.partials) + owner(split) * plan_.partial_quads() + lane_;
    };
    state_.store_partial(partial(task_.split));
    if (!arrives_last(step_.counters[owner(0)], task_.splits)) return false;
    state_.clear();
#pragma unroll 4
    for (int split = 0; split < task_.splits; ++split) state_.add_partial(partial(split));
    return true;
  }

  TGRAPH_DEVICE void write(const float (&sinks)[2], const tiled_input& next) const {
    TGRAPH_UNROLL
    for (int own = 0; own < 2; ++own) {
      const int head = 2 * (lane_ & 3) + own;
      if (head >= heads_) continue;
      softmax whole = state_.of_head(own);
      const float sink = sinks[own] * log2_of_e;
      const float rescale = whole.raise(sink);
      whole.absorb(sink);
      const float scale = rescale * reciprocal(whole.total);
      const int first = (first_head_ + head) * core_.keys.head_size;
      float* to = core_.y.row(task_.token) + first;
      state_.for_each_sum(own, [&](int column, float sum) {
        if (column >= core_.keys.head_size) return;
        to[column] = sum * scale;
        if (next.rows > 0) write_value(next, task_.token, first + column, sum * scale);
      });
    }
  }

  const attention_core& core_;
  const batch_attention_plan& plan_;
  const step_view& step_;
  decode_task task_;
  step_row row_;
  int lane_ = threadIdx.x % 32;
  int warp_ = warp_index();
  int cached_head_;
  int first_head_;
  int heads_;
  running_attention<Width, Type> state_;
};

/// The table is several kernels old, so it may read that before it waits.
template <int Width, cell_type Type>
__global__ void __launch_bounds__(32 * batch_attention_plan::warps)
    batch_attention(const __grid_constant__ attention_core core, const __grid_constant__ batch_attention_plan plan,
                    const __grid_constant__ step_view step, const decode_task* tasks, int buffers,
                    const __grid_constant__ tiled_input next) {
  const decode_task task = tasks[blockIdx.y];
  if (task.splits > 0) batch_attention_block<Width, Type>(core, plan, step, task).run(buffers, next);
}

/// The next stage's input, if this is to write it. Means of values that were cached as halves need no factors.
inline tiled_input hand_over_results(const attention_core& core, const launcher& launch) {
  const auto* next = static_cast<const projection_core*>(launch.next_projection);
  if (next == nullptr || launch.handover == nullptr || launch.signature.prompts > 0 || core.values.rotation > 1)
    return {};
  const int columns = core.keys.heads * core.group * core.keys.head_size;
  if (!next->reads_plainly(core.y, columns) || next->input.gain != nullptr || columns % formats::tile_columns != 0)
    return {};
  const stream_k_plan planned(*next, launch.tokens, launch.gpu);
  if (!planned.is_chosen()) return {};
  *launch.handover = {next, launch.tokens, 0};
  return planned.input;
}

/// A template, so that only files that call it compile its kernels.
template <int = 0>
void launch_batch_attention(const attention_core& core, const batch_attention_plan& plan, const launcher& launch) {
  const auto kernel = kernel_for(core.keys, [&]<int Width, cell_type Type> { return batch_attention<Width, Type>; });
  const int tasks = launch.signature.decode_tasks;
  const int buffers = plan.buffers_for(tasks, launch.gpu);
  launch(kernel, {dim3(plan.bundles, tasks), 32 * plan.warps, plan.buffers_offset() + buffers * plan.buffer_bytes},
         core, plan, launch.step, launch.table.decode_tasks(launch.signature), buffers,
         hand_over_results(core, launch));
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_batch_attention<>(const attention_core&, const batch_attention_plan&, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
