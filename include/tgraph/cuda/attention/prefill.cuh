#pragma once

#include <tgraph/cuda/attention/prefill_tiles.cuh>
#include <tgraph/cuda/executor/launcher.cuh>

// Flash attention. The queries of one sequence that share a cached head are rows, token after token. A block takes a
// tile of them: x counts the cached heads, and y the tiles. When those are few, z splits the pages among blocks.
namespace tgraph::gpu::detail {

/// As many as the registers allow.
TGRAPH_HOST_DEVICE constexpr int prefill_warps(int width) { return width <= 64 ? 16 : width <= 128 ? 12 : 8; }

struct prefill_plan {
  static constexpr int most_waves = 3;
  static constexpr int most_buffers = 4;
  static constexpr int control_bytes = 128;

  int width;
  float4* partials;
  __half* queries;  ///< [token][head][padded size], already scaled.

  prefill_plan(const attention_core& core, stage_needs& needs)
      : width(core.keys.head_size <= 64    ? 64
              : core.keys.head_size <= 128 ? 128
                                           : largest_head) {
    const std::size_t partial_bytes =
        sizeof(float4) * most_waves * needs.multiprocessors * 32 * prefill_warps(width) * (width / 8 + 1);
    partials = pointer_to<float4>(needs.scratch_address);
    queries = pointer_to<__half>(needs.scratch_address + partial_bytes);
    const std::size_t query_bytes =
        sizeof(__half) * needs.most_tokens * core.keys.heads * core.group * round_up(core.keys.head_size, 16);
    needs.scratch_bytes = partial_bytes + query_bytes;
  }

  /// The splits that keep the GPU fullest. Where one wave of blocks would leave much of it idle, several waves of
  /// shorter ones do not.
  static int splits_for(int tiles, int multiprocessors) {
    const auto time = [&](int splits) { return divide_up(tiles * splits, multiprocessors) * (1.0 / splits + 0.04); };
    int best = 1;
    for (int splits = 2; splits <= 16 && tiles < multiprocessors && tiles * splits <= most_waves * multiprocessors;
         ++splits)
      if (time(splits) < time(best)) best = splits;
    return best;
  }
};

/// A block's rows. `count` is 0 if the grid has more tiles than the step.
struct query_tile {
  int first_token = 0;  ///< Of the sequence, in the step.
  int tokens = 0;
  int first = 0;
  int count = 0;

  TGRAPH_DEVICE query_tile(const step_view& step, int segments, int group, int most_rows) {
    first = (gridDim.y - 1 - blockIdx.y) * most_rows;  // Later tiles see more, so they start first.
    for (int segment = 0; segment < segments; ++segment) {
      first_token = step.segment_starts[segment];
      tokens = step.segment_starts[segment + 1] - first_token;
      count = greater(0, lesser(most_rows, tokens * group - first));
      if (count > 0) return;
      first -= round_up(tokens * group, most_rows);
    }
  }
};

template <int Width, cache_type Type> class prefill_block {
 public:
  static constexpr int warps = prefill_warps(Width);

  TGRAPH_DEVICE prefill_block(const attention_core& core, const prefill_plan& plan, const step_view& step,
                              const query_tile& tile, int buffers)
      : core_(core),
        plan_(plan),
        step_(step),
        tile_(tile),
        buffers_(buffers),
        start_(step.rows[tile.first_token].index),
        state_{{core.keys, lane_}} {}

  TGRAPH_DEVICE void run(int least_pages_a_split) {
    const int first_page = core_.first_visible(index_of(0)) / page_positions;
    const int pages = index_of(tile_.count - 1) / page_positions + 1 - first_page;
    const int splits = lesser<int>(gridDim.z, divide_up(pages, least_pages_a_split));
    if (blockIdx.z >= splits) return;
    attend(first_page + pages * blockIdx.z / splits, first_page + pages * (blockIdx.z + 1) / splits);
    if (16 * warp_ < tile_.count && (splits == 1 || gather_splits(splits))) write();
  }

 private:
  using softmax = prefill_softmax<Width, Type>;

  TGRAPH_DEVICE int own_row(int lower) const { return 16 * warp_ + 8 * lower + (lane_ >> 2); }
  TGRAPH_DEVICE int token_of(int row) const { return (tile_.first + lesser(row, tile_.count - 1)) / core_.group; }
  TGRAPH_DEVICE int index_of(int row) const { return start_ + token_of(row); }
  TGRAPH_DEVICE int head_of(int row) const { return blockIdx.x * core_.group + (tile_.first + row) % core_.group; }

  TGRAPH_DEVICE int page_bytes() const { return softmax::page_tiles * core_.keys.tile_bytes; }
  TGRAPH_DEVICE byte* keys_in(int buffer) const {
    return shared_memory() + prefill_plan::control_bytes + 2 * buffer * page_bytes();
  }
  static TGRAPH_DEVICE mbarrier full(int buffer) { return {shared_address(shared_memory() + 16 * buffer)}; }
  static TGRAPH_DEVICE word& readers_done(int buffer) { return at<word>(shared_memory(), 16 * buffer + 8); }

  TGRAPH_DEVICE void fetch(int page, int buffer) const {
    const step_row& row = step_.rows[tile_.first_token];
    const auto source = [&](const cache_view& cache) {
      return cache.tile(row.sequence, step_.pages_of(row), blockIdx.x, page * page_positions);
    };
    const copy_group copies(full(buffer), 2 * page_bytes());
    copies.copy<reuse::soon>(keys_in(buffer), source(core_.keys), page_bytes());
    copies.copy<reuse::soon>(keys_in(buffer) + page_bytes(), source(core_.values), page_bytes());
  }

  TGRAPH_DEVICE void read_queries() {
    const auto start = [&](int row) {
      const std::size_t token = tile_.first_token + token_of(row);
      return reinterpret_cast<const word*>(plan_.queries) +
             (token * gridDim.x * core_.group + head_of(row)) * state_.tiles.groups * 8 + (lane_ & 3);
    };
    const word* upper = start(own_row(0));
    const word* lower = start(own_row(1));
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 16; ++i)
      state_.queries[i] =
          i < state_.tiles.groups ? uint4{upper[8 * i], lower[8 * i], upper[8 * i + 4], lower[8 * i + 4]} : uint4{};
  }

  /// Cells that no token of the step sees may hold anything, and a weight of zero would not hide a NaN.
  TGRAPH_DEVICE void clear_stale_values(byte* values, int first, int last) const {
    TGRAPH_ROLLED
    for (int i = threadIdx.x % 128; i < page_positions * state_.tiles.groups; i += 128) {
      const int position = i % page_positions;
      if (position < first || position > last)
        state_.tiles.clear(values + position / tile_positions * core_.keys.tile_bytes, position % tile_positions,
                           i / page_positions);
    }
    fence_async_proxy();
    asm volatile("bar.sync %0, 128;" ::"r"(1 + warp_ / 4) : "memory");
  }

  TGRAPH_DEVICE void attend(int first_page, int end_page) {
    if (warp_ < buffers_ && first_page + warp_ < end_page) {
      if (lane_ == 0) {
        full(warp_).initialise(1);
        readers_done(warp_) = 0;
      }
      __syncwarp();
      fetch(first_page + warp_, warp_);
    }
    read_queries();
    __syncthreads();

    // Four warps multiply together, so they agree on which pages to skip.
    const int earliest = index_of(warp_ / 4 * 64);
    const int latest = warp_ / 4 * 64 < tile_.count ? index_of(warp_ / 4 * 64 + 63) : -1;
    const int own[] = {index_of(own_row(0)), index_of(own_row(1))};
    const word window = core_.window > 0 ? core_.window : 1 << 30;
    TGRAPH_ROLLED
    for (int page = first_page, buffer = 0, lap = 0; page < end_page; ++page) {
      const int first = page * page_positions;
      const int last = first + page_positions - 1;
      wait_for(full(buffer), lap, step_.alarm);
      if (first <= latest && last >= core_.first_visible(earliest)) {
        byte* values = keys_in(buffer) + page_bytes();
        if (first < core_.first_visible(start_) || last >= start_ + tile_.tokens)
          clear_stale_values(values, core_.first_visible(start_) - first, start_ + tile_.tokens - 1 - first);
        state_.add(keys_in(buffer), values, core_.softcap * log2_of_e,
                   last > earliest || first < core_.first_visible(latest),
                   [&](int lower, int position) { return static_cast<word>(own[lower] - first - position) < window; });
      }
      if (page + buffers_ < end_page && is_last_reader(readers_done(buffer), warps)) fetch(page + buffers_, buffer);
      if (++buffer == buffers_) {
        buffer = 0;
        ++lap;
      }
    }
  }

  /// True in the warp that ends last among those with these rows. It then holds the sum over all splits, in order.
  TGRAPH_DEVICE bool gather_splits(int splits) {
    const int owner = (blockIdx.y * gridDim.x + blockIdx.x) * warps + warp_;
    const auto partial = [&](int split) {
      return plan_.partials + (owner * gridDim.z + split) * (Width / 8 + 1) * 32 + lane_;
    };
    float4* to = partial(blockIdx.z);
    to[0] = {state_.top[0], state_.top[1], state_.total[0], state_.total[1]};
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 8; ++i)
      to[32 * (i + 1)] = {state_.sums[i][0], state_.sums[i][1], state_.sums[i][2], state_.sums[i][3]};
    if (!arrives_last(step_.counters[owner], splits)) return false;

    state_ = {state_.tiles};
    TGRAPH_ROLLED
    for (int split = 0; split < splits; ++split) {
      const float4* from = partial(split);
      const float4 statistics = load_from_l2(from);
      state_.raise({fmaxf(state_.top[0], statistics.x), fmaxf(state_.top[1], statistics.y)});
      const float upper = power_of_two(statistics.x - state_.top[0]);
      const float lower = power_of_two(statistics.y - state_.top[1]);
      state_.total[0] += statistics.z * upper;
      state_.total[1] += statistics.w * lower;
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 8; ++i)
        add_to(state_.sums[i], load_from_l2(from + 32 * (i + 1)) * float4{upper, upper, lower, lower});
    }
    return true;
  }

  TGRAPH_DEVICE void write() const {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const int row = own_row(lower);
      const float sink = power_of_two(*core_.sinks.at(0, head_of(row)) * log2_of_e - state_.top[lower]);
      const float scale = reciprocal(warp_sum<1, 2>(state_.total[lower]) + sink);
      float* to =
          core_.y.row(tile_.first_token + token_of(row)) + head_of(row) * core_.keys.head_size + 2 * (lane_ & 3);
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 8; ++i)
        if (row < tile_.count && 8 * i < core_.keys.head_size)
          *reinterpret_cast<float2*>(to + 8 * i) = {state_.sums[i][2 * lower] * scale,
                                                    state_.sums[i][2 * lower + 1] * scale};
    }
  }

  const attention_core& core_;
  const prefill_plan& plan_;
  const step_view& step_;
  query_tile tile_;
  int buffers_;
  int start_;  ///< The index in its sequence of the step's first token there.
  int lane_ = threadIdx.x % 32;
  int warp_ = warp_index();
  softmax state_;
};

template <int Width, cache_type Type>
__global__ void __launch_bounds__(32 * prefill_warps(Width), 1)
    prefill_attention(const __grid_constant__ attention_core core, const __grid_constant__ prefill_plan plan,
                      const __grid_constant__ step_view step, int segments, int buffers, int least_pages_a_split) {
  wait_for_previous_kernel();
  const query_tile tile(step, segments, core.group, 16 * prefill_warps(Width));
  if (tile.count > 0) prefill_block<Width, Type>(core, plan, step, tile, buffers).run(least_pages_a_split);
}

template <int = 0>
void launch_prefill_attention(const attention_core& core, const prefill_plan& plan, const launcher& launch) {
  const auto pick = [&]<cache_type Type> {
    return plan.width == 64    ? prefill_attention<64, Type>
           : plan.width == 128 ? prefill_attention<128, Type>
                               : prefill_attention<largest_head, Type>;
  };
  const auto kernel = core.keys.type == cache_type::f16 ? pick.template operator()<cache_type::f16>()
                                                        : pick.template operator()<cache_type::q8_0>();
  const int warps = prefill_warps(plan.width);
  const int tiles = divide_up(launch.tokens * core.group, 16 * warps) + launch.segments - 1;
  const int splits = prefill_plan::splits_for(tiles * core.keys.heads, launch.card.multiprocessors);
  const bool is_one_wave = splits * tiles * core.keys.heads <= launch.card.multiprocessors;

  const int fixed_bytes = prefill_plan::control_bytes + 16 * largest_head;  // Products run on past a narrow head.
  const int buffer_bytes = 2 * page_positions / tile_positions * core.keys.tile_bytes;
  const int buffers = lesser(prefill_plan::most_buffers, (launch.card.shared_bytes - fixed_bytes) / buffer_bytes);
  launch(kernel, {dim3(core.keys.heads, tiles, splits), 32 * warps, fixed_bytes + buffers * buffer_bytes}, core, plan,
         launch.step, launch.segments, buffers, is_one_wave ? 4 : 16);
}

}  // namespace tgraph::gpu::detail
