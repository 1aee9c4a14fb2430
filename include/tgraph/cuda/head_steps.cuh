#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/ops/attention.hpp>
#include <tgraph/stages/head_steps.hpp>

namespace tgraph::gpu::detail {

/// A warp holds a head as pairs, in the pairing of its rope: lane l has pairs l, l + 32 and so on.
inline constexpr int pairs_a_lane = largest_head / 64;

struct lane_pairs {
  int count;  ///< In the head.
  int lane;
  element_pair elements[pairs_a_lane];

  template <class... Step> TGRAPH_DEVICE lane_pairs(const head_source<Step...>& source, int own_lane) : count(source.shape.columns / 2), lane(own_lane) {
    TGRAPH_UNROLL
    for (int i = 0; i < pairs_a_lane; ++i) elements[i] = source.steps.elements(pair(i));
  }

  TGRAPH_DEVICE int pair(int i) const { return lane + 32 * i; }
  TGRAPH_DEVICE bool has(int i) const { return pair(i) < count; }

  /// For `0..2 * pairs_a_lane - 1`.
  TGRAPH_DEVICE int element(int i) const { return i % 2 == 0 ? elements[i / 2].first : elements[i / 2].second; }
};

using lane_head = loads<float, 2 * pairs_a_lane>;

/// What a step can work out before the head arrives.
template <std::derived_from<ops::head_step> Step> struct prepared_step {
  rotation turns[pairs_a_lane];

  TGRAPH_DEVICE prepared_step(const step_parameters<Step>& rope, const lane_pairs& pairs, const step_row& row) {
    TGRAPH_UNROLL
    for (int i = 0; i < pairs_a_lane; ++i) turns[i] = rope.turn(pairs.pair(i), row);
  }

  TGRAPH_DEVICE void apply(lane_head& x) const {
    TGRAPH_UNROLL
    for (int i = 0; i < pairs_a_lane; ++i) {
      const float first = x[2 * i];
      x[2 * i] = first * turns[i].cosine - x[2 * i + 1] * turns[i].sine;
      x[2 * i + 1] = first * turns[i].sine + x[2 * i + 1] * turns[i].cosine;
    }
  }
};

template <> struct prepared_step<ops::rms_norm> {
  float gains[2 * pairs_a_lane];
  float epsilon;
  float inverse_size;

  TGRAPH_DEVICE prepared_step(const step_parameters<ops::rms_norm>& norm, const lane_pairs& pairs, const step_row& /*row*/)
      : epsilon(norm.epsilon), inverse_size(0.5F / pairs.count) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * pairs_a_lane; ++i) gains[i] = pairs.has(i / 2) ? __ldg(norm.gain + pairs.element(i)) : 0;
  }

  TGRAPH_DEVICE void apply(lane_head& x) const {
    float squares = 0;
    TGRAPH_UNROLL
    for (const float value : x.values) squares = fmaf(value, value, squares);
    const float scale = rsqrtf(fmaf(warp_sum(squares), inverse_size, epsilon));
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * pairs_a_lane; ++i) x[i] *= scale * gains[i];
  }
};

template <std::derived_from<ops::head_step>... Step> struct prepared_steps {
  TGRAPH_DEVICE prepared_steps(const step_list<>& /*steps*/, const lane_pairs& /*pairs*/, const step_row& /*row*/) {}
  TGRAPH_DEVICE void apply(lane_head& /*x*/) const {}
};

template <class First, class... Rest> struct prepared_steps<First, Rest...> {
  prepared_step<First> first;
  prepared_steps<Rest...> rest;

  TGRAPH_DEVICE prepared_steps(const step_list<First, Rest...>& steps, const lane_pairs& pairs, const step_row& row)
      : first(steps.first, pairs, row), rest(steps.rest, pairs, row) {}

  TGRAPH_DEVICE void apply(lane_head& x) const {
    first.apply(x);
    rest.apply(x);
  }
};

/// A warp reads one head, applies its steps and calls `take(element, value)` for each of its values.
template <class... Step>
TGRAPH_DEVICE void read_head(const head_source<Step...>& source, int head, const auto& context, std::invocable<int, float> auto take) {
  const lane_pairs pairs(source, context.lane);
  const input_view view = source.x;
  const float* addresses[2 * pairs_a_lane];
  TGRAPH_UNROLL
  for (int i = 0; i < 2 * pairs_a_lane; ++i) addresses[i] = view.at(context.token, 2 * head * pairs.count + pairs.element(i));
  const auto sources = [&](int i) { return load_source{addresses[i], pairs.has(i / 2), view.token_stride == 0}; };
  lane_head x;
  x.issue(sources);
  const prepared_steps<Step...> steps(source.steps, pairs, context.row());
  context.receive(x, sources);
  steps.apply(x);
  TGRAPH_UNROLL
  for (int i = 0; i < 2 * pairs_a_lane; ++i)
    if (pairs.has(i / 2)) take(pairs.element(i), x[i]);
}

/// Alone, rope takes a thread for each pair.
template <operation Op>
  requires std::derived_from<Op, ops::any_rope>
struct body<Op> {
  using record = plain_record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.source.shape.size() / 2, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const int size = stage.source.shape.columns;
    const int count = stage.source.shape.rows * size / 2;
    for_each_element(context, count, [&](int index) {
      const int pair = index % (size / 2);
      const int start = 2 * (index - pair);
      const element_pair elements = stage.source.steps.elements(pair);
      const rotation turn = stage.source.steps.first.turn(pair, context.row());
      auto x = read<float, 2>(context, [&](int i) {
        return source_in(stage.source.x, context.token, start + (i == 0 ? elements.first : elements.second), index < count);
      });
      if (index >= count) return;
      context.write(stage.y, start + elements.first, x[0] * turn.cosine - x[1] * turn.sine);
      context.write(stage.y, start + elements.second, x[0] * turn.sine + x[1] * turn.cosine);
    });
  }
};

/// Alone, a norm takes a block for each row.
template <> struct body<ops::rms_norm> {
  struct record : parameters<ops::rms_norm> {
    record(operand_cursor& operands, stage_needs& needs) : parameters(operands) { needs.shared_bytes = block_warps * sizeof(float); }
  };

  static int blocks(const record& stage, int /*tokens*/) { return stage.source.shape.rows; }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const int size = stage.source.shape.columns;
    const step_parameters<ops::rms_norm>& norm = stage.source.steps.first;
    for (int row = context.block; row < stage.source.shape.rows; row += context.blocks) {
      const auto for_each_value = [&](auto visit) {
        for (int first = 32 * context.warp; first < size; first += 4 * block_threads) {
          const auto column = [&](int i) { return first + i * block_threads + context.lane; };
          auto x = read<float, 4>(context, [&](int i) { return source_in(stage.source.x, context.token, row * size + column(i), column(i) < size); });
          TGRAPH_UNROLL
          for (int i = 0; i < 4; ++i)
            if (column(i) < size) visit(column(i), x[i]);
        }
      };
      float squares = 0;
      for_each_value([&](int /*column*/, float x) { squares = fmaf(x, x, squares); });
      const float scale = rsqrtf(block_sum(context, squares) / size + norm.epsilon);
      for_each_value([&](int column, float x) { context.write(stage.y, row * size + column, x * scale * norm.gain[column]); });
    }
  }
};

}  // namespace tgraph::gpu::detail
