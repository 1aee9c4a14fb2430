#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>
#include <tgraph/cuda/recurrent/channel_window.cuh>
#include <tgraph/cuda/recurrent/delta_rows.cuh>
#include <tgraph/cuda/recurrent/records.hpp>
#include <tgraph/cuda/recurrent/token_run.cuh>

namespace tgraph::gpu::detail {

/// A block takes one value head of one sequence through the step, a few tokens at a time. Four of its warps prepare
/// each of a `delta_token`'s operands, and all sixteen hold the matrix.
///
/// One block is slow to write several snapshots. So where blocks can poll, a lone sequence's heads are cut into parts
/// of 32 rows, whose blocks meet only for the norm.
template <class Queries, class Keys, class Values> struct body<ops::delta_mixer<Queries, Keys, Values>> {
  using Op = ops::delta_mixer<Queries, Keys, Values>;

  using record = detail::record<Op>;
  static constexpr bool takes_all_tokens = true;

  static void launch(const record& stage, const launcher& launch) {
    const int blocks = lesser(launch.signature.segments * stage.core.value_heads, launch.gpu.multiprocessors);
    launch.in_step_kernel(blocks, blocks);
  }

  /// Nothing passes through the ring, but all blocks help to bring what the first tasks will read into L2.
  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    const state_view& matrices = stage.core.initial;
    const int share = round_up(matrices.size / producer.blocks + 1, 32);
    const int first = producer.block * share;
    const int segments = count_short_segments(producer);
    TGRAPH_ROLLED
    for (int segment = 0; segment < segments && segment * stage.core.value_heads < producer.blocks; ++segment) {
      const token_run own = short_segment(producer, segment);
      if (own.index > 0 && first < matrices.size)
        prefetch(matrices.after(own.sequence, own.index - 1) + first, lesser(share, matrices.size - first));
      if (const int back = producer.block / 3; back > 0 && back < channel_window::quick_taps && back <= own.index) {
        const state_view& history = source_of(stage, producer.block % 3).history;
        prefetch(history.after(own.sequence, own.index - back), history.size);
      }
    }
    if (const convolution_source& source = source_of(stage, producer.block); producer.block < 3)
      prefetch(source.kernel, source.width * source.history.size);
    if (producer.block == 0) prefetch(stage.gain, stage.core.size);
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const int heads = stage.core.value_heads;
    const bool is_cut = context.is_persistent() && context.tokens() > 1 &&
                        control().rows[0].later + 1 == context.tokens() && parts * heads <= context.blocks;
    const int tasks = count_short_segments(context) * heads * (is_cut ? parts : 1);
    // The last blocks go first, as they have the fewest rows of the stages around this one.
    TGRAPH_ROLLED
    for (int task = context.blocks - 1 - context.block; task < tasks; task += context.blocks) {
      context.forget();
      const int matrix = is_cut ? task / unsigned{parts} : task;
      const int segment = small_quotient(matrix, heads);
      run_head(stage, context, matrix - segment * heads, is_cut ? task & (parts - 1) : whole,
               short_segment(context, segment));
    }
  }

 private:
  static constexpr int tokens_at_once = channel_window::tokens;
  static constexpr int operand_warps = largest_delta_head / 32;
  static constexpr int parts = mixer_shape::parts;
  static constexpr int part_warps = block_warps / parts;
  static constexpr int whole = -1;  ///< In place of a part.

  struct mixer_token : delta_token {
    float4 squares[2];                  ///< Of the queries and the keys, from each of their warps.
    float factors[largest_delta_head];  ///< The norm's gain times the gate.

    /// They replace the values.
    TGRAPH_DEVICE float* results() { return operands[values]; }
  };

  static_assert(tokens_at_once * sizeof(mixer_token) == mixer_shape::shared_bytes);

  static TGRAPH_DEVICE const convolution_source& source_of(const record& stage, int operand) {
    return operand == delta_token::queries ? stage.queries : operand == delta_token::keys ? stage.keys : stage.values;
  }

  static TGRAPH_DEVICE void prefetch(const float* from, int count) { prefetch_to_l2(from, count * sizeof(float)); }
  static TGRAPH_DEVICE mixer_token* tokens_of(const consumer& context) { return &at<mixer_token>(context.shared, 0); }

  static TGRAPH_DEVICE int column_of(const consumer& context) {
    return (32 * context.warp + context.lane) & (largest_delta_head - 1);
  }

  static TGRAPH_DEVICE void run_head(const record& stage, consumer& context, int head, int part, token_run left) {
    const delta_core& core = stage.core;
    const auto first_row = [&] {
      return part == whole || context.warp / unsigned{part_warps} == part ? context.warp * delta_rows::count
                                                                          : core.size;
    };
    const auto corner = [&] { return delta_rows::corner(first_row(), context.lane); };
    delta_rows rows(core.before(left.sequence, left.index, head), core.size, corner());
    const auto snapshot = [&](int index) {
      context.forget();
      rows.store(core.stored.after(left.sequence, index) + head * core.size * core.size, core.size, corner());
    };
    TGRAPH_ROLLED
    while (left.count > 0) {
      const int count = lesser(left.count, tokens_at_once);
      context.forget();
      if (context.warp >= delta_token::decays * operand_warps) {
        read_gates(stage, context, head, left);
      } else {
        convolve(stage, context, head, left, part == whole || part == 0);
      }
      context.sync();
      context.mark();
      TGRAPH_ROLLED
      for (int i = 0; i < count && first_row() < core.size; ++i) {
        context.forget();
        mixer_token& own = tokens_of(context)[i];
        const float y = rows.update(own, corner(), unit_scale(own.squares[delta_token::keys], stage.key_epsilon));
        __syncwarp();
        if ((context.lane & 3) == 0) own.results()[context.warp * delta_rows::count + (context.lane >> 2)] = y;
        if (const int later = left.count - 1 - i; later > 0 && later < core.snapshots) snapshot(left.index + i);
      }
      context.sync();
      context.forget();
      if (context.warp < count) write_result(stage, context, head, part, left.token + context.warp);
      context.sync();
      left.skip(count);
    }
    snapshot(left.index - 1);  // Only now, since the next stage is waiting for the results.
  }

  static TGRAPH_DEVICE float unit_scale(float4 squares, float epsilon) {
    return fminf(rsqrtf(sum(squares)), reciprocal(epsilon));
  }

  /// A thread for each channel of the queries, keys and values.
  static TGRAPH_DEVICE void convolve(const record& stage, consumer& context, int head, const token_run& left,
                                     bool leads_parts) {
    const int operand = context.warp / unsigned{operand_warps};
    const int column = column_of(context);
    const bool exists = column < stage.core.size;
    const bool is_value = operand == delta_token::values;
    const int channel = (is_value ? head : stage.core.key_head_of(head)) * stage.core.size + column;
    const channel_window window(source_of(stage, operand), channel, exists, left);
    const bool keeps_history = leads_parts && (is_value || stage.core.leads_group(head));
    window.convolve(context, keeps_history, [&](int i, float total) {
      mixer_token& token = tokens_of(context)[i];
      const float y = token.operands[operand][column] = exists ? activate(operand, total) : 0;
      if (is_value) return;
      if (const float squares = warp_sum(y * y); context.lane == 0) (&token.squares[operand].x)[column / 32] = squares;
    });
  }

  static TGRAPH_DEVICE float activate(int operand, float x) {
    if (operand == delta_token::queries) return Queries::activation_type::apply(x);
    return operand == delta_token::keys ? Keys::activation_type::apply(x) : Values::activation_type::apply(x);
  }

  /// A thread for each channel of the decays and of the result's gate.
  static TGRAPH_DEVICE void read_gates(const record& stage, consumer& context, int head, const token_run& left) {
    const delta_core& core = stage.core;
    const int column = column_of(context);
    const int count = column < core.size ? left.count : 0;
    const float* decays = core.gates.at(left.token, core.gate_of(head, column));
    const float* gates = stage.gate.at(left.token, head * core.size + column);
    const load_source beta = source_in(core.beta, left.token + column, head, column < lesser(count, tokens_at_once));
    const float gain = count > 0 ? __ldg(stage.gain + column) : 0;
    auto x = read<float, 2 * tokens_at_once + 1>(context, [&](int i) {
      const int stride = (i % 2 == 0 ? core.gates : stage.gate).token_stride;
      const load_source gate{(i % 2 == 0 ? decays : gates) + i / 2 * stride, i / 2 < count, stride == 0};
      return i < 2 * tokens_at_once ? gate : beta;
    });
    TGRAPH_UNROLL
    for (int i = 0; i < tokens_at_once; ++i) {
      tokens_of(context)[i].operands[delta_token::decays][column] = __expf(x[2 * i]);
      tokens_of(context)[i].factors[column] = gain * x[2 * i + 1];
    }
    if (beta.is_wanted) tokens_of(context)[column].beta = x[2 * tokens_at_once];
  }

  /// A warp for each token, and a lane for every four values.
  static TGRAPH_DEVICE void write_result(const record& stage, consumer& context, int head, int part, int token) {
    mixer_token& done = tokens_of(context)[context.warp];
    const auto own = [&](const float* all) { return reinterpret_cast<const float4*>(all)[context.lane]; };
    const float share = reciprocal(static_cast<float>(stage.core.size));
    const float4 y = own(done.results()) * (unit_scale(done.squares[delta_token::queries], stage.query_epsilon) *
                                            rsqrtf(static_cast<float>(stage.core.size)));
    const bool is_mine = 4 * context.lane < stage.core.size && (part == whole || context.lane >> 3 == part);
    float squares = warp_sum(is_mine ? sum(y * y) : 0);
    if (part != whole)
      squares = sum_over_parts(context, stage.inboxes + (token * stage.core.value_heads + head) * parts * parts, part,
                               squares);
    if (is_mine)
      context.publish(stage.core.y.row(token) + head * stage.core.size + 4 * context.lane,
                      y * rsqrtf(squares * share + stage.norm_epsilon) * own(done.factors));
  }

  static TGRAPH_DEVICE float sum_over_parts(const consumer& context, float* inboxes, int part, float own) {
    if (context.lane < parts) context.publish(inboxes + context.lane * parts + part, own);
    float* inbox = inboxes + part * parts;
    const float4 all = read<float4, 1>(context, [&](int /*only*/) { return load_source{inbox, true, false}; })[0];
    if (context.lane == 0) context.retire(inbox, parts);
    return sum(all);
  }
};

}  // namespace tgraph::gpu::detail
