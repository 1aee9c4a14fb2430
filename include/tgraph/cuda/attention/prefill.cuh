#pragma once

#include <tgraph/cuda/attention/prefill_plan.hpp>
#include <tgraph/cuda/attention/prefill_tiles.cuh>
#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>

// Flash attention. The queries of one sequence that share a cached head are rows, token after token. A block takes a
// tile of them: x counts the cached heads, and y the tiles. When those are few, z splits the pages among blocks.
namespace tgraph::gpu::detail {

/// A block's rows. `count` is 0 if the grid has more tiles than the step.
struct query_tile {
  int first_token = 0;  ///< Of the sequence, in the step.
  int tokens = 0;
  int first = 0;
  int count = 0;

  /// Some queries of a sequence's only token.
  TGRAPH_DEVICE query_tile(int token, int first_row, int rows)
      : first_token(token), tokens(1), first(first_row), count(rows) {}

  TGRAPH_DEVICE query_tile(const step_view& step, const int* prompt_starts, int prompts, int group, int most_rows) {
    first = (gridDim.y - 1 - blockIdx.y) * most_rows;  // Later tiles see more, so they start first.
    const int lane = threadIdx.x % 32;
    TGRAPH_ROLLED
    for (int skipped = 0; skipped < prompts; skipped += 32) {  // A lane for each prompt, as there may be hundreds.
      const int own_start = prompt_starts[lesser(skipped + lane, prompts - 1)];
      const int own_tokens = skipped + lane < prompts ? step.rows[own_start].later + 1 : 0;
      const int own_rows = round_up(own_tokens * group, most_rows);
      const int end = warp_prefix_sum(own_rows);
      if (const int owner = __popc(__ballot_sync(all_lanes, end <= first)); owner < 32) {
        first_token = __shfl_sync(all_lanes, own_start, owner);
        tokens = __shfl_sync(all_lanes, own_tokens, owner);
        first -= __shfl_sync(all_lanes, end - own_rows, owner);
        count = lesser(most_rows, tokens * group - first);
        return;
      }
      first -= __shfl_sync(all_lanes, end, 31);
    }
  }
};

/// With wide heads, two groups of four warps make the same scores, and each sums half of the values.
template <int Width, cell_type Type, bool Pipelined> class prefill_block {
 public:
  static constexpr int warps = prefill_warps(Width);
  static constexpr bool is_wide = Width > largest_head;
  static constexpr int columns = lesser(Width, largest_head);  ///< Of the values, in a warp.

  TGRAPH_DEVICE prefill_block(const attention_core& core, const prefill_plan& plan, const step_view& step,
                              const query_tile& tile)
      : core_(core),
        plan_(plan),
        step_(step),
        tile_(tile),
        start_(step.rows[tile.first_token].index),
        reader_(core.keys, lane_) {}

  TGRAPH_DEVICE void run(int least_pages_a_split) {
    const int first_page = core_.first_visible(index_of(0)) / page_positions;
    const auto pages = [&] { return index_of(tile_.count - 1) / page_positions + 1 - first_page; };
    const int splits = lesser<int>(gridDim.z, divide_up(pages(), least_pages_a_split));
    int split = blockIdx.z;
    if (splits == 1 && gridDim.z >= warps / 4) {  // Too few pages to share, so the blocks share the rows.
      tile_.first += 64 * split;
      tile_.count = lesser(64, tile_.count - 64 * split);
      split = 0;
    }
    if (split >= splits || tile_.count <= 0) return;
    attend(first_page + pages() * split / splits, first_page + pages() * (split + 1) / splits);
    if (16 * row_warp() < tile_.count && (is_wide || splits == 1 || gather_splits(splits))) write();
  }

 private:
  static constexpr bool is_pipelined = Pipelined && has_wgmma;

  struct page_cursor : buffer_cursor {
    int page;

    TGRAPH_DEVICE void advance(int buffers) {
      ++page;
      buffer_cursor::advance(buffers);
    }
  };

  TGRAPH_DEVICE int row_warp() const { return is_wide ? warp_ & 3 : warp_; }
  TGRAPH_DEVICE int first_column() const { return is_wide ? warp_ / 4 * columns : 0; }
  TGRAPH_DEVICE int own_row(int lower) const { return 16 * row_warp() + 8 * lower + (lane_ >> 2); }
  TGRAPH_DEVICE int token_of(int row) const { return (tile_.first + lesser(row, tile_.count - 1)) / core_.group; }
  /// The last position that a row sees.
  TGRAPH_DEVICE int index_of(int row) const { return start_ + (core_.sees_ahead ? tile_.tokens - 1 : token_of(row)); }
  TGRAPH_DEVICE int head_of(int row) const { return blockIdx.x * core_.group + (tile_.first + row) % core_.group; }

  TGRAPH_DEVICE int page_bytes() const { return page_positions / tile_positions * core_.keys.tile_bytes; }
  TGRAPH_DEVICE int values_offset() const { return is_wide && core_.is_latent ? 0 : page_bytes(); }
  TGRAPH_DEVICE byte* keys_in(int buffer) const {
    return shared_memory() + prefill_plan::control_bytes + buffer * (values_offset() + page_bytes());
  }
  TGRAPH_DEVICE cache_page<Type> keys_of(int buffer) const { return {reader_, keys_in(buffer)}; }
  TGRAPH_DEVICE cache_page<Type> values_of(int buffer) const {
    return {reader_, keys_in(buffer) + values_offset() + 16 * first_column()};
  }
  static TGRAPH_DEVICE mbarrier full(int buffer) { return {shared_address(shared_memory() + 16 * buffer)}; }
  static TGRAPH_DEVICE word& readers_done(int buffer) { return at<word>(shared_memory(), 16 * buffer + 8); }

  TGRAPH_DEVICE void fetch(int page, int buffer, std::invocable auto... before_copying) const {
    const int* pages = step_.pages_of(step_.rows[tile_.first_token]);
    const byte* keys = core_.keys.tile(pages, blockIdx.x, page * page_positions);
    const byte* values = core_.values.tile(pages, blockIdx.x, page * page_positions);
    (before_copying(), ...);
    const copy_group copies(full(buffer), values_offset() + page_bytes());
    copies.copy<reuse::soon>(keys_in(buffer), keys, page_bytes());
    if (!is_wide || !core_.is_latent) copies.copy<reuse::soon>(keys_in(buffer) + page_bytes(), values, page_bytes());
  }

  TGRAPH_DEVICE void read_queries() {
    const auto start = [&](int row) {
      const std::size_t token = tile_.first_token + token_of(row);
      return reinterpret_cast<const word*>(plan_.queries) +
             (token * gridDim.x * core_.group + head_of(row)) * reader_.groups * 8;
    };
    if constexpr (is_wide) {
      queries_.start = keys_in(plan_.buffers);
      const auto* from = reinterpret_cast<const uint4*>(start(8 * warp_ + (lane_ & 7)));
      const int first = warp_ * (core_.keys.tile_bytes / 2) + (lane_ & 7) * 16;
#pragma unroll 6
      for (int eighth = lane_ >> 3; eighth < 2 * reader_.groups; eighth += 4)
        at<uint4>(queries_.start, first + 128 * eighth) = __ldcg(from + eighth);
      fence_async_proxy();
    } else {
      const word* upper = start(own_row(0)) + (lane_ & 3);
      const word* lower = start(own_row(1)) + (lane_ & 3);
      const auto square = [&](int i) {
        return i < reader_.groups ? uint4{upper[8 * i], lower[8 * i], upper[8 * i + 4], lower[8 * i + 4]} : uint4{};
      };
      if constexpr (is_pipelined) {
        queries_.rest = keys_in(plan_.buffers) + warp_ / 4 * 8 * queries_.run_bytes;
        uint4 all[Width / 16];
        TGRAPH_UNROLL
        for (int i = 0; i < Width / 16; ++i) all[i] = square(i);
        TGRAPH_UNROLL
        for (int i = 0; i < Width / 32; ++i) {
          queries_.first.squares[i] = all[i];
          const uint4 late = all[Width / 32 + i];
          word* to = &at<word>(queries_.rest, warp_ % 4 * 2 * queries_.run_bytes + 256 * i) + lane_;
          to[0] = late.x;
          to[queries_.run_bytes / 4] = late.y;
          to[32] = late.z;
          to[queries_.run_bytes / 4 + 32] = late.w;
        }
        fence_async_proxy();
      } else {
        TGRAPH_UNROLL
        for (int i = 0; i < Width / 16; ++i) queries_.squares[i] = square(i);
      }
    }
  }

  /// Cells that no token of the step sees may hold anything, and a weight of zero would not hide a NaN.
  TGRAPH_DEVICE void clear_stale_values(byte* values, int first, int last) const {
    TGRAPH_ROLLED
    for (int i = threadIdx.x % 128; i < page_positions * reader_.groups; i += 128) {
      const int position = i % page_positions;
      if (position < first || position > last)
        reader_.clear(values + position / tile_positions * core_.keys.tile_bytes, position % tile_positions,
                      i / page_positions);
    }
    fence_async_proxy();
    sync_at_barrier(1 + warp_ / 4, 128);
  }

  TGRAPH_DEVICE void attend(int first_page, int end_page) {
    if (warp_ < plan_.buffers && first_page + warp_ < end_page) {
      if (lane_ == 0) {
        full(warp_).initialise(1);
        readers_done(warp_) = 0;
      }
      __syncwarp();
      fetch(first_page + warp_, warp_, [] { wait_for_previous_kernel(); });
    }
    wait_for_previous_kernel();
    const int first_row = row_warp() / 4 * 64;
    if (first_row < tile_.count) read_queries();
    __syncthreads();

    // Four warps multiply together, so they agree on which pages to skip.
    const int earliest = index_of(first_row);
    const int latest = index_of(first_row + 63);
    const int first_seen = lesser(greater(first_page, core_.first_visible(earliest) / page_positions), end_page);
    const int end_seen = first_row < tile_.count ? lesser(latest / page_positions + 1, end_page) : 0;
    const int own[] = {index_of(own_row(0)), index_of(own_row(1))};
    const float cap = core_.softcap * log2_of_e;

    page_cursor next{{}, first_page};
    const auto await_page = [&] {
      const int first = next.page * page_positions;
      const int last = first + page_positions - 1;
      wait_for(full(next.buffer), next.lap, step_.alarm);
      if (first < core_.first_visible(start_) || last >= start_ + tile_.tokens)
        clear_stale_values(keys_in(next.buffer) + values_offset(), core_.first_visible(start_) - first,
                           start_ + tile_.tokens - 1 - first);
      return page_mask{last > earliest || first < core_.first_visible(latest),
                       {own[0] - first, own[1] - first},
                       static_cast<word>(core_.window > 0 ? core_.window : 1 << 30)};
    };
    // When the last group has its turn at a page, every group is done with the page before last.
    const auto end_turn = [&] {
      pass_turn();
      const int refilled = next.page - 2 + plan_.buffers;
      if (warp_ == warps - 1 && next.page >= first_page + 2 && refilled < end_page)
        fetch(refilled, next.buffer + (next.buffer < 2 ? plan_.buffers : 0) - 2);
    };
    const auto release = [&] {
      if (next.page + plan_.buffers < end_page && is_last_reader(readers_done(next.buffer), warps))
        fetch(next.page + plan_.buffers, next.buffer);
    };
    const auto skip_until = [&](int end) {
      TGRAPH_ROLLED
      for (; next.page < end; next.advance(plan_.buffers)) {
        wait_for(full(next.buffer), next.lap, step_.alarm);
        await_turn();
        is_pipelined ? end_turn() : release();
      }
    };

    if (warp_ >= warps - 4) pass_turn();
    skip_until(first_seen);
    if constexpr (is_pipelined) {
      if (next.page < end_seen) {
        const page_mask first_mask = await_page();
        await_turn();
        end_turn();
        page_weights weights = state_.weigh(scores_of(queries_, keys_of(next.buffer)), cap, first_mask);
        int earlier = next.buffer;
        TGRAPH_ROLLED
        for (next.advance(plan_.buffers); next.page < end_seen; next.advance(plan_.buffers)) {
          const page_mask mask = await_page();
          await_turn();
          state_.add_and_weigh(weights, values_of(earlier), queries_, keys_of(next.buffer), cap, mask, end_turn);
          earlier = next.buffer;
        }
        state_.add(weights, values_of(earlier));
      }
    } else {
      TGRAPH_ROLLED
      for (; next.page < end_seen; next.advance(plan_.buffers)) {
        const page_mask mask = await_page();
        state_.add(state_.weigh(scores_of(queries_, keys_of(next.buffer)), cap, mask), values_of(next.buffer));
        release();
      }
    }
    skip_until(end_page);
    if (warp_ < 4) await_turn();
  }

  // The groups of four warps take turns at the tensor cores, one for each page, so that the others' softmax runs
  // meanwhile.
  TGRAPH_DEVICE void await_turn() const {
    if (is_pipelined) sync_at_barrier(5 + warp_ / 4, 256);
  }
  TGRAPH_DEVICE void pass_turn() const {
    if (is_pipelined) arrive_at_barrier(5 + (warp_ < warps - 4 ? warp_ / 4 + 1 : 0), 256);
  }

  /// True in the warp that ends last among those with these rows. It then holds the sum over all splits, in order.
  TGRAPH_DEVICE bool gather_splits(int splits) {
    const int owner = (blockIdx.y * gridDim.x + blockIdx.x) * warps + warp_;
    const auto partial = [&](int split) {
      return reinterpret_cast<float4*>(plan_.partials) + (owner * gridDim.z + split) * (columns / 8 + 1) * 32 + lane_;
    };
    float4* to = partial(blockIdx.z);
    to[0] = {state_.rows[0].top, state_.rows[0].total, state_.rows[1].top, state_.rows[1].total};
    TGRAPH_UNROLL
    for (int i = 0; i < columns / 8; ++i) to[32 * (i + 1)] = state_.sums.quad(i);
    if (!arrives_last(step_.counters[owner], splits)) return false;

    state_ = {};
    TGRAPH_ROLLED
    for (int split = 0; split < splits; ++split) {
      const float4* from = partial(split);
      const float4 other = load_from_l2(from);
      state_.raise({{other.x, other.z}});
      const float upper = state_.rows[0].absorb({other.x, other.y});
      const float lower = state_.rows[1].absorb({other.z, other.w});
      TGRAPH_UNROLL
      for (int i = 0; i < columns / 8; ++i)
        state_.sums.add_quad(i, load_from_l2(from + 32 * (i + 1)) * float4{upper, upper, lower, lower});
    }
    return true;
  }

  TGRAPH_DEVICE void write() const {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const int row = own_row(lower);
      softmax whole{state_.rows[lower].top, warp_sum<1, 2>(state_.rows[lower].total)};
      whole.absorb(*core_.sinks.at(0, head_of(row)) * log2_of_e);
      const float scale = reciprocal(whole.total);
      if (!is_wide && plan_.next.values != nullptr) {
        write_halves(lower, scale);
        continue;
      }
      float* to = core_.y.row(tile_.first_token + token_of(row)) + head_of(row) * core_.value_size + first_column() +
                  2 * (lane_ & 3);
      TGRAPH_UNROLL
      for (int i = 0; i < columns / 8; ++i)
        if (row < tile_.count && first_column() + 8 * i < core_.value_size)
          *reinterpret_cast<float2*>(to + 8 * i) = {state_.sums.values[i][2 * lower] * scale,
                                                    state_.sums.values[i][2 * lower + 1] * scale};
    }
  }

  /// Means of values that were cached as halves need no factors. Of two neighbouring lanes, one takes the even columns.
  TGRAPH_DEVICE void write_halves(int lower, float scale) const {
    const int row = own_row(lower);
    const int token = tile_.first_token + token_of(row);
    const int first = head_of(row) * core_.value_size;
    const bool is_odd = (lane_ & 1) != 0;
    const int columns_left = row < tile_.count ? core_.value_size : 0;
    // As `matmul_input::piece` does, with all that it can out of the loop.
    byte* const start = plan_.next.line(token, 0);
    const word line_stride = plan_.next.rows * matmul_input::line_bytes;
    const word twist = ((token & 7) ^ int{is_odd}) * 16;
    TGRAPH_UNROLL
    for (int i = 0; i < columns / 8; ++i) {
      const word own =
          pack_halves(state_.sums.values[i][2 * lower] * scale, state_.sums.values[i][2 * lower + 1] * scale);
      const word pair = __byte_perm(own, exchange(own, 1), is_odd ? 0x3276 : 0x5410);
      const word column = first + 8 * i + 2 * (lane_ & 2);
      const word line = column / 256 * 4 + column / 16 % 4;
      const word in_line = ((column & 12) * 8 ^ twist) + (column & 192) / 16;
      store_if(8 * i < columns_left, &at<float>(start + std::size_t{line} * line_stride, in_line),
               __uint_as_float(pair));
    }
    if (first == 0 && row < tile_.count && (lane_ & 3) == 0) plan_.next.factors[token] = 1;
  }

  const attention_core& core_;
  const prefill_plan& plan_;
  const step_view& step_;
  query_tile tile_;
  int start_;  ///< The index in its sequence of the step's first token there.
  int lane_ = threadIdx.x % 32;
  int warp_ = warp_index();
  tile_reader<Type> reader_;
  std::conditional_t<is_wide, shared_queries,
                     std::conditional_t<is_pipelined, divided_queries<Width>, register_tile<__half, Width>>>
      queries_;
  flash_attention<columns, Type> state_;
};

/// The table is several kernels old, so it may read that before it waits.
template <int Width, cell_type Type, bool Pipelined = false>
__global__ void __launch_bounds__(32 * prefill_warps(Width), 1)
    prefill_attention(const __grid_constant__ attention_core core, const __grid_constant__ prefill_plan plan,
                      const __grid_constant__ step_view step, const int* prompt_starts, int prompts,
                      int least_pages_a_split) {
  const query_tile tile(step, prompt_starts, prompts, core.group, prefill_rows(Width));
  if (tile.count > 0) prefill_block<Width, Type, Pipelined>(core, plan, step, tile).run(least_pages_a_split);
}

/// The next stage's input, if this is to write it.
inline matmul_input hand_over_long_results(const attention_core& core, const launcher& launch) {
  const auto* next = static_cast<const projection_core*>(launch.next_projection);
  const int columns = core.keys.heads * core.group * core.value_size;
  if (next == nullptr || launch.handover == nullptr || !launch.feeds_only_next || launch.signature.decode_tasks > 0 ||
      launch.tokens <= stream_k_plan::most_tokens || next->input_elements(launch.tokens) != element_type::halves ||
      !next->reads_plainly(core.y, columns) || next->input.gain != nullptr || core.values.rotation > 1 ||
      columns % formats::tile_columns != 0)
    return {};
  *launch.handover = {next, launch.tokens};
  return long_input_of(*next, launch);
}

/// A template, so that only files that call it compile its kernels.
template <int = 0>
void launch_prefill_attention(const attention_core& core, const prefill_plan& given, const launcher& launch) {
  prefill_plan plan = given;
  plan.next = hand_over_long_results(core, launch);
  const step_signature& step = launch.signature;
  const bool is_long = step.prompt_tokens() >= step.prompts * prefill_plan::least_pipelined_tokens;
  const auto kernel = kernel_for(core.keys, [&]<int Width, cell_type Type> {
    constexpr bool suits = prefill_plan::suits_pipeline(Width, Type == cell_type::halves);
    return is_long && launch.gpu.has_wgmma ? prefill_attention<Width, Type, suits> : prefill_attention<Width, Type>;
  });
  const int warps = prefill_warps(plan.width);
  const int tiles = divide_up(step.prompt_tokens() * core.group, 16 * warps) + step.prompts - 1;
  const int splits = prefill_plan::splits_for(tiles * core.keys.heads, launch.gpu.multiprocessors);
  const bool is_one_wave = splits * tiles * core.keys.heads <= launch.gpu.multiprocessors;

  launch(kernel, {dim3(core.keys.heads, tiles, splits), 32 * warps, plan.shared_bytes}, core, plan, launch.step,
         launch.table.prompt_starts(step), step.prompts, is_one_wave ? 4 : 16);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_prefill_attention<>(const attention_core&, const prefill_plan&, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
