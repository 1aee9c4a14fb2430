#pragma once

#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/recurrent/channel_window.cuh>
#include <tgraph/cuda/recurrent/store_state.cuh>
#include <tgraph/cuda/recurrent/token_run.cuh>

namespace tgraph::gpu::detail {

/// A warp convolves a piece of a row for a few adjacent tokens of one sequence, which share most of their reads.
template <std::derived_from<activation> Activation> struct convolved_piece {
  static constexpr int channels_a_lane = 4;
  static constexpr int channels = 32 * channels_a_lane;
  static constexpr int tokens = 8;

  float y[tokens][channels_a_lane] = {};

  /// For the channels from `first`. Those from `end` on give zeros.
  TGRAPH_DEVICE convolved_piece(const convolution_source& source, const token_run& run, int first, int end) {
    TGRAPH_ROLLED
    for (int newest = 0; newest < source.width; newest += taps_at_once) add_taps(source, run, first, end, newest);
    for_each([&](int token, int i) { y[token][i] = channel(first, i) < end ? Activation::apply(y[token][i]) : 0; });
  }

  static TGRAPH_DEVICE int channel(int first, int i) { return first + 32 * i + threadIdx.x % 32; }

  static TGRAPH_DEVICE void for_each(std::invocable<int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < tokens * channels_a_lane; ++i) visit(i / channels_a_lane, i % channels_a_lane);
  }

 private:
  static constexpr int taps_at_once = 4;
  static constexpr int past = taps_at_once - 1;

  /// Adds the taps that reach `newest` tokens back, and the next few. No read waits for another.
  TGRAPH_DEVICE void add_taps(const convolution_source& source, const token_run& run, int first, int end, int newest) {
    int own[channels_a_lane];
    int offsets[channels_a_lane];
    TGRAPH_UNROLL
    for (int i = 0; i < channels_a_lane; ++i) offsets[i] = source.x.layout(own[i] = lesser(channel(first, i), end - 1));

    float x[past + tokens][channels_a_lane] = {};
    TGRAPH_UNROLL
    for (int place = 0; place < past + tokens; ++place) {
      const int ahead = place - past - newest;
      if (ahead >= run.count || run.index + ahead < 0) continue;
      const bool is_history = run.earlier + ahead < 0;
      const float* row =
          is_history ? source.history.after(run.sequence, run.index + ahead) : source.x.row(run.token + ahead);
      TGRAPH_UNROLL
      for (int i = 0; i < channels_a_lane; ++i) x[place][i] = row[is_history ? own[i] : offsets[i]];
    }
    float taps[taps_at_once][channels_a_lane];
    TGRAPH_UNROLL
    for (int i = 0; i < taps_at_once * channels_a_lane; ++i)
      taps[i / channels_a_lane][i % channels_a_lane] =
          __ldg(source.tap(own[i % channels_a_lane], lesser(newest + i / channels_a_lane, source.width - 1)));
    TGRAPH_UNROLL
    for (int back = 0; back < taps_at_once; ++back)
      if (newest + back < source.width)
        for_each([&](int token, int i) { y[token][i] += taps[back][i] * x[past + token - back][i]; });
  }
};

/// Convolves the channels from `begin` to `end`, which are a row if that is to have unit length.
template <std::derived_from<activation> Activation, bool IsGated>
TGRAPH_DEVICE void convolve_span(const convolution_parameters& stage, const token_run& run, int begin, int end) {
  using piece = convolved_piece<Activation>;
  const int pieces = divide_up(end - begin, piece::channels);
  float squares[piece::tokens] = {};
  // All but the last piece of such a row are computed twice: first only for its length.
  const int measured = stage.is_unit ? pieces : 0;
  TGRAPH_ROLLED
  for (int pass = 0; pass < pieces + greater(measured - 1, 0); ++pass) {
    const int first = begin + (pass < pieces ? pass : pass - pieces) * piece::channels;
    const piece own(stage.source, run, first, end);
    if (pass < measured)
      piece::for_each([&](int token, int i) { squares[token] += own.y[token][i] * own.y[token][i]; });
    if (pass < measured - 1) continue;
    TGRAPH_UNROLL
    for (int token = 0; token < piece::tokens; ++token) {
      const float scale = stage.is_unit ? fminf(rsqrtf(warp_sum(squares[token])), reciprocal(stage.epsilon)) : 1;
      TGRAPH_UNROLL
      for (int i = 0; i < piece::channels_a_lane; ++i)
        if (token < run.count && piece::channel(first, i) < end)
          stage.y.row(run.token + token)[piece::channel(first, i)] =
              own.y[token][i] * (IsGated ? *stage.gate.at(run.token + token, piece::channel(first, i)) : scale);
    }
  }
}

inline constexpr int convolution_warps = 4;

/// x counts a piece's worth of tokens, and y and the warps count spans of channels.
template <std::derived_from<activation> Activation, bool IsGated>
__global__ void __launch_bounds__(32 * convolution_warps, 3)
    convolve_tokens(const __grid_constant__ convolution_parameters stage, int span, int tokens,
                    const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  const int begin = (blockIdx.y * convolution_warps + warp_index()) * span;
  const int end = lesser(begin + span, stage.source.history.size);
  const int first_token = blockIdx.x * convolved_piece<Activation>::tokens;
  const int end_token = lesser(first_token + convolved_piece<Activation>::tokens, tokens);
  TGRAPH_ROLLED
  for (int token = first_token; token < end_token && begin < end;) {
    const step_row& row = step.rows[token];
    const token_run run{row.sequence, token, row.index, row.earlier, lesser(row.later + 1, end_token - token)};
    convolve_span<Activation, IsGated>(stage, run, begin, end);
    token += run.count;
  }
}

template <operation Op>
  requires ops::convolves<Op>
struct body<Op> {
  using piece = convolved_piece<typename Op::activation_type>;
  static constexpr bool is_gated = std::derived_from<Op, ops::any_gated_convolution>;
  static constexpr bool takes_all_tokens = true;

  /// A long step's last tokens may replace the history that its first ones read, so that is left to a second kernel.
  static void launch(const record<Op>& stage, const launcher& launch) {
    const convolution_source& source = stage.source;
    const int span = stage.is_unit ? source.shape.columns : piece::channels;
    const dim3 blocks(divide_up(launch.tokens, piece::tokens),
                      divide_up(divide_up(source.history.size, span), convolution_warps));
    launch(convolve_tokens<typename Op::activation_type, is_gated>, {blocks, 32 * convolution_warps}, stage, span,
           launch.tokens, launch.step);
    launch_state_copy(source.x, source.history, launch);
  }

  /// Nothing passes through the ring, but the taps and the first sequence's history come to L2, by a block each.
  static TGRAPH_DEVICE void stream(const record<Op>& stage, producer& producer) {
    const convolution_source& source = stage.source;
    const step_row& row = producer.row();
    const int back = producer.block;
    const int bytes = 4 * source.history.size;
    if (back >= source.width || back > row.index || source.history.size % 4 != 0) return;
    prefetch_to_l2(back == 0 ? source.kernel : source.history.after(row.sequence, row.index - back),
                   back == 0 ? source.width * bytes : bytes);
  }

  /// In the persistent kernel, a warp takes 32 channels of a sequence through all its tokens.
  static TGRAPH_DEVICE void run(const record<Op>& stage, consumer& context) {
    const int size = stage.source.history.size;
    const int tasks_each = (size + 31) >> 5;
    const int tasks = count_short_segments(context) * tasks_each;
    TGRAPH_ROLLED
    for (int task = context.warp * context.blocks + context.block; task < tasks; task += block_warps * context.blocks) {
      const int segment = small_quotient(task, tasks_each);
      const int channel = 32 * (task - segment * tasks_each) + context.lane;
      TGRAPH_ROLLED
      for (token_run run = short_segment(context, segment); run.count > 0; run.skip(channel_window::tokens))
        convolve_few(stage, context, run, channel, channel < size);
    }
  }

 private:
  static TGRAPH_DEVICE void convolve_few(const record<Op>& stage, consumer& context, const token_run& run, int channel,
                                         bool exists) {
    float totals[channel_window::tokens] = {};
    const auto gate_sources = [&](int ahead) {
      return source_in(stage.gate, run.token + ahead, channel, is_gated && exists && ahead < run.count);
    };
    loads<float, channel_window::tokens> gates;
    gates.issue(gate_sources);
    channel_window(stage.source, channel, exists, run).convolve(context, true, [&](int ahead, float total) {
      totals[ahead] = Op::activation_type::apply(total);
    });
    context.receive(gates, gate_sources);
    TGRAPH_UNROLL
    for (int ahead = 0; ahead < channel_window::tokens; ++ahead) {
      context.token = run.token + ahead;
      if (exists && ahead < run.count) context.write(stage.y, channel, totals[ahead] * (is_gated ? gates[ahead] : 1));
    }
  }
};

}  // namespace tgraph::gpu::detail
