#pragma once

#include <tgraph/cuda/recurrent/delta_chunks.cuh>

namespace tgraph::gpu::detail {

/// Sixteen rows of a value head's matrix in a warp's registers, as floats, on their way through prepared chunks. All
/// its products have a row for each value, so that each one's result is the next one's left operand.
template <int Size> class scanned_rows {
 public:
  static constexpr int warps = 2;  ///< Few, so that the heads of one sequence fill the GPU.

  struct chunk {
    chunk_keys<Size> pairs;
    chunk_terms terms;
  };

  /// Null stands for zeros.
  TGRAPH_DEVICE scanned_rows(const delta_net_parameters& stage, int head, int first_row, const float* matrix)
      : stage_(stage), first_row_(first_row) {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) channels_[lower] = head * Size + first_row + float_square::row(lower);
    if (matrix != nullptr) for_each_element([&](float& value, int offset) { value = matrix[offset]; });
  }

  TGRAPH_DEVICE void store(float* matrix) {
    for_each_element([&](float value, int offset) { matrix[offset] = value; });
  }

  /// Asks for a chunk's values well before they are needed.
  TGRAPH_DEVICE void fetch_values(int first_token) {
    const input_view& x = stage_.values;
    const float* starts[] = {x.at(first_token, channels_[0]), x.at(first_token, channels_[1])};
    const int stride = opaque(x.token_stride);
    for_each_square([&](int i) {
      values_[i].for_each(
          [&](float& value, int lower, int column) { value = __ldcs(starts[lower] + (16 * i + column) * stride); });
    });
  }

  TGRAPH_DEVICE void advance(const chunk& own, int first_token, bool is_last) {
    const chunk_terms& terms = own.terms;
    const scaled_rows<Size / 16> before(matrix_);
    float_square deltas[chunk_squares];
    for_each_square([&](int i) {
      deltas[i] = before.dots(own.pairs.keys[i]);
      deltas[i].for_each(values_[i], [&](float& side, float value, int lower, int column) {
        side = terms.value_weights[16 * i + column] * value -
               terms.recall_weights[16 * i + column] * (before.scales[lower] * side);
      });
    });

    const scaled_rows<chunk_squares> sides(deltas);
    for_each_square([&](int i) { deltas[i] = sides.dots(terms.solution.row(i), i + 1); });

    const scaled_rows<chunk_squares> solved(deltas);
    float* results = stage_.core.y.row(first_token) + channels_[0];
    const int stride = opaque(stage_.core.y.token_stride);
    for_each_square([&](int i) {
      before.dots(own.pairs.queries[i])
          .for_each(solved.dots(terms.scores.row(i), i + 1), [&](float old, float fresh, int lower, int column) {
            const int token = 16 * i + column;
            (results + token * stride)[8 * lower] =
                terms.query_scales[token] * (terms.decays_so_far[token] * before.scales[lower] * old +
                                             solved.scales[lower] * sides.scales[lower] * fresh);
          });
      deltas[i].for_each(
          [&](float& delta, int /*lower*/, int column) { delta *= terms.decays_to_come[16 * i + column]; });
    });

    const scaled_rows<chunk_squares> remaining(deltas);
    if (!is_last) fetch_values(first_token + chunk_tokens);  // Any sooner, and there are no registers for them.
    const float decay = terms.decays_so_far[chunk_tokens - 1];
    TGRAPH_UNROLL
    for (int across = 0; across < Size / 16; ++across) {
      float_square update;
      for_each_square([&](int i) { multiply_add(update, remaining.halves[i], own.pairs.keys[i][across]); });
      matrix_[across].for_each(update, [&](float& value, float added, int lower, int /*column*/) {
        value = decay * value + remaining.scales[lower] * sides.scales[lower] * added;
      });
    }
  }

 private:
  static TGRAPH_DEVICE void for_each_square(std::invocable<int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < chunk_squares; ++i) visit(i);
  }

  TGRAPH_DEVICE void for_each_element(std::invocable<float&, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < Size / 16; ++i)
      matrix_[i].for_each([&](float& value, int lower, int column) {
        visit(value, (first_row_ + float_square::row(lower)) * Size + 16 * i + column);
      });
  }

  const delta_net_parameters& stage_;
  int first_row_;
  int channels_[2];
  float_square matrix_[Size / 16];
  float_square values_[chunk_squares];
};

inline constexpr int most_scan_buffers = 3;

/// x counts the parts of a matrix, y the value heads, and z the sequences. The matrix ends up where the snapshot of its
/// last token belongs.
template <int Size>
__global__ void __launch_bounds__(32 * scanned_rows<Size>::warps)
    scan_chunks(const __grid_constant__ delta_net_parameters stage, const __grid_constant__ chunk_plan plan,
                int buffers, const int* prompt_starts, const __grid_constant__ step_view step) {
  using chunk = typename scanned_rows<Size>::chunk;
  chunk* chunks = &at<chunk>(shared_memory(), 0);
  const auto landed = [&](int buffer) { return mbarrier{shared_address(chunks + buffers) + 8 * buffer}; };
  if (threadIdx.x < buffers) landed(threadIdx.x).initialise(1);
  __syncthreads();
  wait_for_previous_kernel();

  const delta_core& core = stage.core;
  const int head = blockIdx.y;
  const int start = prompt_starts[blockIdx.z];
  const step_row first = step.rows[start];
  const int count = plan.chunks(first.later + 1);
  if (count == 0) return;
  const int warp = warp_index();
  const auto request = [&](int index, int buffer) {
    if (warp != 0 || index >= count) return;
    const int place = start / chunk_tokens + index;
    const copy_group copies(landed(buffer), sizeof(chunk));
    const auto copy = [&]<class T>(T& to, const T& from) {
      copies.copy<reuse::soon>(reinterpret_cast<byte*>(&to), reinterpret_cast<const byte*>(&from), sizeof(T));
    };
    copy(chunks[buffer].pairs, keys_of<Size>(plan, core, place, head));
    copy(chunks[buffer].terms, terms_of(plan, place, head));
  };
  for (int index = 0; index < buffers; ++index) request(index, index);

  scanned_rows<Size> rows(stage, head, 16 * (blockIdx.x * scanned_rows<Size>::warps + warp),
                          core.before(first.sequence, first.index, head));
  rows.fetch_values(start);
  TGRAPH_ROLLED
  for (int index = 0; index < count; ++index) {
    const int lap = small_quotient(index, buffers);
    const int buffer = index - lap * buffers;
    wait_for(landed(buffer), lap, step.alarm);
    rows.advance(chunks[buffer], start + index * chunk_tokens, index == count - 1);
    __syncthreads();
    request(index + buffers, buffer);
  }
  const int last = count * chunk_tokens - 1;
  rows.store(core.snapshot(start + last, first.sequence, first.index + last, head));
}

}  // namespace tgraph::gpu::detail
