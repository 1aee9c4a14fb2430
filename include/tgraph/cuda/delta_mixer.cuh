#pragma once

#include <tgraph/cuda/delta_rows.cuh>
#include <tgraph/cuda/launcher.cuh>

namespace tgraph::gpu::detail {

/// The sequences of a short step. Past `most_decode_tokens`, every row is one.
class short_segments {
 public:
  TGRAPH_DEVICE explicit short_segments(const block_role& role)
      : role_(role),
        starts_(__ballot_sync(all_lanes, all_fit() && role.lane < role.tokens() && row(role.lane).earlier == 0)) {}

  TGRAPH_DEVICE int count() const { return all_fit() ? __popc(starts_) : role_.tokens(); }

  TGRAPH_DEVICE int first_token(int segment) const {
    if (!all_fit()) return segment;
    return __popc(__ballot_sync(all_lanes, __popc(starts_ << (31 - role_.lane)) <= segment));
  }

  TGRAPH_DEVICE const step_row& row(int token) const {
    return all_fit() ? control().rows[token] : role_.arguments.step.rows[token];
  }

 private:
  TGRAPH_DEVICE bool all_fit() const { return role_.tokens() <= most_decode_tokens; }

  const block_role& role_;
  word starts_;  ///< A bit for each token.
};

/// A block takes one value head of one sequence through the step, a few tokens at a time. Four of its warps prepare
/// each of a `delta_token`'s operands, and all sixteen hold the matrix.
template <class Queries, class Keys, class Values> struct body<ops::delta_mixer<Queries, Keys, Values>> {
  using Op = ops::delta_mixer<Queries, Keys, Values>;

  static constexpr bool streams = true;
  static constexpr bool takes_all_tokens = true;

  struct record : parameters<Op> {
    record(operand_cursor& operands, stage_needs& needs) : parameters<Op>(operands) {
      needs.shared_bytes = tokens_at_once * sizeof(mixer_token);
    }

    TGRAPH_DEVICE const convolution_source& source(int operand) const {
      return operand == delta_token::queries ? this->queries : operand == delta_token::keys ? this->keys : this->values;
    }
  };

  static void launch(const record& stage, const launcher& launch) {
    const int blocks = lesser(launch.segments * stage.core.value_heads, launch.card.multiprocessors);
    launch.in_step_kernel(blocks, blocks, tokens_at_once * sizeof(mixer_token));
  }

  /// Nothing passes through the ring, but all blocks help to bring what the first tasks will read into L2.
  static TGRAPH_DEVICE void stream(const record& stage, auto& producer) {
    const short_segments segments(producer);
    const state_view& matrices = stage.core.initial;
    const int share = round_up(matrices.size / producer.blocks + 1, 32);
    const int first = producer.block * share;
    TGRAPH_ROLLED
    for (int segment = 0; segment < segments.count() && segment * stage.core.value_heads < producer.blocks; ++segment) {
      const step_row& row = segments.row(segments.first_token(segment));
      if (row.index > 0 && first < matrices.size)
        prefetch(matrices.after(row.sequence, row.index - 1) + first, lesser(share, matrices.size - first));
      if (const int back = producer.block / 3; back > 0 && back < quick_taps && back <= row.index) {
        const state_view& history = stage.source(producer.block % 3).history;
        prefetch(history.after(row.sequence, row.index - back), history.size);
      }
    }
    if (const convolution_source& source = stage.source(producer.block); producer.block < 3)
      prefetch(source.kernel, source.width * source.history.size);
    if (producer.block == 0) prefetch(stage.gain, stage.core.size);
  }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const short_segments segments(context);
    const int heads = stage.core.value_heads;
    // The last blocks go first, as they have the fewest rows of the stages around this one.
    TGRAPH_ROLLED
    for (int task = context.blocks - 1 - context.block; task < segments.count() * heads; task += context.blocks) {
      context.forget();
      const int segment = small_quotient(task, heads);
      const int token = segments.first_token(segment);
      run_head(stage, context, task - segment * heads, token, segments.row(token));
    }
  }

 private:
  static constexpr int tokens_at_once = 4;
  static constexpr int quick_taps = 4;  ///< Each further tap of a convolution costs a trip to L2.
  static constexpr int operand_warps = largest_delta_head / 32;

  struct mixer_token : delta_token {
    float4 squares[2];                  ///< Of the queries and the keys, from each of their warps.
    float factors[largest_delta_head];  ///< The norm's gain times the gate.
  };

  /// Where a block has got to.
  struct progress {
    int head;
    int sequence;
    int token;    ///< The next one, in the step.
    int index;    ///< And in its sequence.
    int earlier;  ///< How many are done.
    int left;

    TGRAPH_DEVICE int count() const { return lesser(left, tokens_at_once); }
    TGRAPH_DEVICE void advance(int tokens) {
      *this = {head, sequence, token + tokens, index + tokens, earlier + tokens, left - tokens};
    }
  };

  static TGRAPH_DEVICE void prefetch(const float* from, int count) { prefetch_to_l2(from, count * sizeof(float)); }
  static TGRAPH_DEVICE mixer_token* tokens_of(const auto& context) { return &at<mixer_token>(context.shared, 0); }

  static TGRAPH_DEVICE void run_head(const record& stage, auto& context, int head, int token, const step_row& first) {
    const delta_core& core = stage.core;
    delta_rows rows(core.before(first, head), core.size, context.warp * delta_rows::count, context.lane);
    progress now{head, first.sequence, token, first.index, 0, first.later + 1};
    const auto snapshot = [&](int ahead) {
      rows.store(core.snapshot(now.token + ahead, now.sequence, now.index + ahead, head));
    };
    TGRAPH_ROLLED
    for (; now.left > 0; now.advance(now.count())) {
      context.forget();
      if (context.warp / operand_warps == delta_token::decays) {
        read_gates(stage, context, now);
      } else {
        convolve(stage, context, now);
      }
      context.sync();
      context.mark();
      TGRAPH_ROLLED
      for (int i = 0; i < now.count(); ++i) {
        mixer_token& own = tokens_of(context)[i];
        const float y = rows.update(own, unit_scale(own.squares[delta_token::keys], stage.key_epsilon));
        __syncwarp();
        if (context.lane % 4 == 0)  // The results replace the values.
          own.operands[delta_token::values][context.warp * delta_rows::count + context.lane / 4] = y;
        if (const int later = now.left - 1 - i; later > 0 && later < core.snapshots) snapshot(i);
      }
      context.sync();
      if (context.warp < now.count()) write_result(stage, context, now);
      context.sync();
    }
    snapshot(-1);  // Only now, since the next stage is waiting for the results.
  }

  static TGRAPH_DEVICE float unit_scale(float4 squares, float epsilon) {
    return fminf(rsqrtf(sum(squares)), reciprocal(epsilon));
  }

  /// A thread for each channel of the queries, keys and values.
  static TGRAPH_DEVICE void convolve(const record& stage, auto& context, const progress& now) {
    const int operand = context.warp / operand_warps;
    const int column = context.warp % operand_warps * 32 + context.lane;
    const bool exists = column < stage.core.size;
    const bool is_value = operand == delta_token::values;
    const int channel = (is_value ? now.head : stage.core.key_head_of(now.head)) * stage.core.size + column;
    const convolution_source& source = stage.source(operand);
    const int offset = source.x.layout(channel);
    const auto tap = [&](int back) { return exists && back < source.width ? __ldg(source.tap(channel, back)) : 0; };
    const auto input = [&](int ahead) {
      const bool is_wanted = exists && ahead < now.count() && ahead > -source.width && now.index + ahead >= 0;
      if (ahead < 0 && now.earlier + ahead < 0)
        return load_source{source.history.after(now.sequence, now.index + ahead) + channel, is_wanted, true};
      return load_source{source.x.row(now.token + ahead) + offset, is_wanted, source.x.token_stride == 0};
    };

    float taps[quick_taps];
    TGRAPH_UNROLL
    for (int back = 0; back < quick_taps; ++back) taps[back] = tap(back);
    constexpr int past = quick_taps - 1;
    auto x = read<float, past + tokens_at_once>(context, [&](int i) { return input(i - past); });
    float totals[tokens_at_once] = {};
    TGRAPH_UNROLL
    for (int i = 0; i < tokens_at_once * quick_taps; ++i)
      totals[i / quick_taps] += taps[i % quick_taps] * x[past + i / quick_taps - i % quick_taps];
    TGRAPH_ROLLED
    for (int ahead = tokens_at_once - 1 - quick_taps; source.width > quick_taps && ahead > -source.width; --ahead) {
      const float older = read<float, 1>(context, [&](int /*only*/) { return input(ahead); })[0];
      TGRAPH_UNROLL
      for (int i = 0; i < tokens_at_once; ++i)
        if (i - ahead >= quick_taps) totals[i] += tap(i - ahead) * older;
    }

    const bool keeps_history = exists && (is_value || stage.core.leads_group(now.head));
    TGRAPH_UNROLL
    for (int i = 0; i < tokens_at_once; ++i) {
      if (i == now.count()) break;
      mixer_token& token = tokens_of(context)[i];
      const float y = token.operands[operand][column] = exists ? activate(operand, totals[i]) : 0;
      const float squares = warp_sum(y * y);
      if (!is_value && context.lane == 0) (&token.squares[operand].x)[context.warp % operand_warps] = squares;
      if (keeps_history) __stcg(source.history.after(now.sequence, now.index + i) + channel, x[past + i]);
    }
  }

  static TGRAPH_DEVICE float activate(int operand, float x) {
    if (operand == delta_token::queries) return Queries::activation_type::apply(x);
    return operand == delta_token::keys ? Keys::activation_type::apply(x) : Values::activation_type::apply(x);
  }

  /// A thread for each channel of the decays and of the result's gate.
  static TGRAPH_DEVICE void read_gates(const record& stage, auto& context, const progress& now) {
    const delta_core& core = stage.core;
    const int column = context.warp % operand_warps * 32 + context.lane;
    const bool exists = column < core.size;
    const float gain = exists ? __ldg(stage.gain + column) : 0;
    const int decay_offset = core.gates.layout(core.gate_of(now.head, column));
    const int gate_offset = stage.gate.layout(now.head * core.size + column);
    const load_source beta = source_in(core.beta, now.token + column, now.head, column < now.count());
    auto x = read<float, 2 * tokens_at_once + 1>(context, [&](int i) {
      if (i == 2 * tokens_at_once) return beta;
      const input_view& view = i % 2 == 0 ? core.gates : stage.gate;
      return load_source{view.row(now.token + i / 2) + (i % 2 == 0 ? decay_offset : gate_offset),
                         exists && i / 2 < now.count(), view.token_stride == 0};
    });
    TGRAPH_UNROLL
    for (int i = 0; i < tokens_at_once; ++i) {
      if (i == now.count()) break;
      tokens_of(context)[i].operands[delta_token::decays][column] = expf(x[2 * i]);
      tokens_of(context)[i].factors[column] = gain * x[2 * i + 1];
    }
    if (beta.is_wanted) tokens_of(context)[column].beta = x[2 * tokens_at_once];
  }

  /// A warp for each token, and a lane for every four values.
  static TGRAPH_DEVICE void write_result(const record& stage, auto& context, const progress& now) {
    const mixer_token& token = tokens_of(context)[context.warp];
    const auto own = [&](const float* all) { return reinterpret_cast<const float4*>(all)[context.lane]; };
    const float share = reciprocal(static_cast<float>(stage.core.size));
    const float4 y = own(token.operands[delta_token::values]) *
                     (unit_scale(token.squares[delta_token::queries], stage.query_epsilon) *
                      rsqrtf(static_cast<float>(stage.core.size)));
    const float scale = rsqrtf(warp_sum(sum(y * y)) * share + stage.norm_epsilon);
    if (4 * context.lane < stage.core.size)
      context.publish(stage.core.y.row(now.token + context.warp) + now.head * stage.core.size + 4 * context.lane,
                      y * scale * own(token.factors));
  }
};

}  // namespace tgraph::gpu::detail
