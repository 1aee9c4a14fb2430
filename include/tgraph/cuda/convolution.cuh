#pragma once

#include <tgraph/cuda/store_state.cuh>

namespace tgraph::gpu::detail {

/// A warp convolves a piece of a row for a few adjacent tokens, which share most of their reads.
template <std::derived_from<activation> Activation> struct convolved_piece {
  static constexpr int channels_a_lane = 4;
  static constexpr int channels = 32 * channels_a_lane;
  static constexpr int tokens = 8;
  static constexpr int quick_taps = 4;  ///< These read their inputs from registers.

  float y[tokens][channels_a_lane];

  /// The channels from `end` on give zeros.
  TGRAPH_DEVICE void compute(const convolution_source& source, const step_view& step, int first_token, int count,
                             int first, int end) {
    const bool is_inside_sequence = step.rows[first_token + count - 1].earlier >= count - 1 + quick_taps - 1;
    if (source.width == quick_taps && count == tokens && is_inside_sequence) {
      slide(source, first_token, first, end);
    } else {
      gather(source, step, first_token, count, first, end);
    }
    for_each([&](int token, int i) { y[token][i] = channel(first, i) < end ? Activation::apply(y[token][i]) : 0; });
  }

  static TGRAPH_DEVICE int channel(int first, int i) { return first + 32 * i + threadIdx.x % 32; }

  static TGRAPH_DEVICE void for_each(std::invocable<int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < tokens * channels_a_lane; ++i) visit(i / channels_a_lane, i % channels_a_lane);
  }

 private:
  TGRAPH_DEVICE void slide(const convolution_source& source, int first_token, int first, int end) {
    constexpr int past = quick_taps - 1;
    float x[channels_a_lane][past + tokens];
    float4 taps[channels_a_lane];
    TGRAPH_UNROLL
    for (int i = 0; i < channels_a_lane; ++i) {
      const int own = lesser(channel(first, i), end - 1);
      const float* oldest = source.x.at(first_token - past, own);
      taps[i] = __ldg(reinterpret_cast<const float4*>(source.kernel) + own);
      TGRAPH_UNROLL
      for (int token = 0; token < past + tokens; ++token) x[i][token] = oldest[token * source.x.token_stride];
    }
    for_each([&](int token, int i) {
      y[token][i] = sum(taps[i] * float4{x[i][token], x[i][token + 1], x[i][token + 2], x[i][token + 3]});
    });
  }

  /// For any width, and for tokens that need their sequence's history.
  TGRAPH_DEVICE void gather(const convolution_source& source, const step_view& step, int first_token, int count,
                            int first, int end) {
    int offsets[channels_a_lane];
    TGRAPH_UNROLL
    for (int i = 0; i < channels_a_lane; ++i) offsets[i] = source.x.layout(channel(first, i));
    for_each([&](int token, int i) { y[token][i] = 0; });
    TGRAPH_ROLLED
    for (int back = source.width - 1; back >= 0; --back) {
      TGRAPH_UNROLL
      for (int token = 0; token < tokens; ++token) {
        const step_row& row = step.rows[first_token + lesser(token, count - 1)];
        const bool is_past = back > row.earlier;
        const float* x =
            is_past ? source.history.after(row.sequence, row.index - back) : source.x.row(first_token + token - back);
        TGRAPH_UNROLL
        for (int i = 0; i < channels_a_lane; ++i)
          if (const int own = channel(first, i); own < end && token < count && back <= row.index)
            y[token][i] += __ldg(source.tap(own, back)) * x[is_past ? own : offsets[i]];
      }
    }
  }
};

inline constexpr int convolution_warps = 4;

/// x counts runs of tokens, and y and the warps count spans of channels. A span is a row if it is to have unit length,
/// and otherwise a piece.
template <std::derived_from<activation> Activation>
__global__ void __launch_bounds__(32 * convolution_warps, 4)
    convolve_tokens(const __grid_constant__ convolution_parameters stage, int span, int tokens,
                    const __grid_constant__ step_view step) {
  using piece = convolved_piece<Activation>;
  wait_for_previous_kernel();
  const int first_token = blockIdx.x * piece::tokens;
  const int count = lesser(piece::tokens, tokens - first_token);
  const int size = stage.source.history.size;
  TGRAPH_ROLLED
  for (int begin = (blockIdx.y * convolution_warps + warp_index()) * span; begin < size;
       begin += gridDim.y * convolution_warps * span) {
    const int end = lesser(begin + span, size);
    const int pieces = divide_up(end - begin, piece::channels);
    float squares[piece::tokens] = {};
    // A row of several pieces is computed twice: first for its length, whose last piece can then be written.
    const int measured = stage.is_unit ? pieces : 0;
    TGRAPH_ROLLED
    for (int pass = 0; pass < pieces + greater(measured - 1, 0); ++pass) {
      const int first = begin + (pass < pieces ? pass : pass - pieces) * piece::channels;
      piece own;
      own.compute(stage.source, step, first_token, count, first, end);
      if (pass < measured)
        piece::for_each([&](int token, int i) { squares[token] += own.y[token][i] * own.y[token][i]; });
      if (pass < measured - 1) continue;
      TGRAPH_UNROLL
      for (int token = 0; token < piece::tokens; ++token) {
        const float scale = stage.is_unit ? fminf(rsqrtf(warp_sum(squares[token])), reciprocal(stage.epsilon)) : 1;
        TGRAPH_UNROLL
        for (int i = 0; i < piece::channels_a_lane; ++i)
          if (token < count && piece::channel(first, i) < end)
            stage.y.row(first_token + token)[piece::channel(first, i)] = own.y[token][i] * scale;
      }
    }
  }
}

template <operation Op>
  requires std::derived_from<Op, ops::any_convolution> || std::derived_from<Op, ops::any_unit_convolution>
struct body<Op> {
  using record = plain_record<Op>;
  using piece = convolved_piece<typename Op::activation_type>;
  static constexpr bool needs_kernel_boundary = true;

  /// A long step's last tokens may replace the history that its first ones read, so that is left to a second kernel.
  static void launch(const record& stage, const launcher& launch) {
    const convolution_source& source = stage.source;
    const int span = stage.is_unit ? source.shape.columns : piece::channels;
    const dim3 blocks(divide_up(launch.tokens, piece::tokens),
                      lesser(divide_up(divide_up(source.history.size, span), convolution_warps), 4096));
    launch(convolve_tokens<typename Op::activation_type>, {blocks, 32 * convolution_warps}, stage, span, launch.tokens,
           launch.step);
    launch_state_copy(source.x, source.history, launch);
  }
};

}  // namespace tgraph::gpu::detail
