#pragma once

#include <tgraph/cuda/attention/records.hpp>
#include <tgraph/cuda/executor/body.cuh>

namespace tgraph::gpu::detail {

/// A warp holds a head as pairs, in the pairing of its rope: lane l has pairs l, l + 32 and so on, `Pairs` at most.
template <int Pairs> struct lane_pairs {
  int count;  ///< In the head.
  int lane;
  element_pair elements[Pairs];

  template <class... Step>
  TGRAPH_DEVICE lane_pairs(const head_source<Step...>& source, int own_lane)
      : count(source.shape.columns >> 1), lane(own_lane) {
    TGRAPH_UNROLL
    for (int i = 0; i < Pairs; ++i) elements[i] = source.steps.elements(pair(i));
  }

  TGRAPH_DEVICE int pair(int i) const { return lane + 32 * i; }
  TGRAPH_DEVICE bool has(int i) const { return pair(i) < count; }

  /// For `0..2 * Pairs - 1`.
  TGRAPH_DEVICE int element(int i) const { return i % 2 == 0 ? elements[i / 2].first : elements[i / 2].second; }
};

/// Calls `visit<Width>()` with the least of 64, 128, 256 and `MostSize` that holds a head. Code that is unrolled for no
/// more than it needs is much shorter.
template <int MostSize = largest_head> TGRAPH_DEVICE void with_head_width(int size, auto visit) {
  if constexpr (MostSize > largest_head) {
    if (size > largest_head) return visit.template operator()<MostSize>();
  }
  if (size > 64 && size <= 128) return visit.template operator()<128>();
  if (size <= 64) return visit.template operator()<64>();
  visit.template operator()<largest_head>();
}

TGRAPH_DEVICE void rotate(float& first, float& second, rotation turn) {
  const float old = first;
  first = old * turn.cosine - second * turn.sine;
  second = old * turn.sine + second * turn.cosine;
}

/// What a step can work out before the head arrives.
template <std::derived_from<ops::head_step> Step, int Pairs> struct prepared_step {
  rotation turns[Pairs];

  TGRAPH_DEVICE prepared_step(const step_parameters<Step>& rope, const lane_pairs<Pairs>& pairs, const step_row& row) {
    TGRAPH_UNROLL
    for (int i = 0; i < Pairs; ++i) turns[i] = rope.turn(pairs.pair(i), row);
  }

  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& x) const {
    TGRAPH_UNROLL
    for (int i = 0; i < Pairs; ++i) rotate(x[2 * i], x[2 * i + 1], turns[i]);
  }
};

/// A trailing rope nearly always turns at most 32 pairs, and so one of each lane's. Any others are worked out once the
/// head is there.
template <class Rope, int Pairs>
  requires std::derived_from<Rope, ops::head_step> &&
           std::derived_from<step_parameters<Rope>, step_parameters<ops::trailing_rope>>
struct prepared_step<Rope, Pairs> {
  const step_parameters<Rope>& rope;
  const step_row& row;
  int pair;
  rotation first;

  TGRAPH_DEVICE prepared_step(const step_parameters<Rope>& given, const lane_pairs<Pairs>& pairs, const step_row& own)
      : rope(given),
        row(own),
        pair(rope.first_pair + ((pairs.lane - rope.first_pair) & 31)),
        first(rope.turn(pair, row)) {}

  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& x) const {
    TGRAPH_ROLLED
    for (int done = 0; done < rope.pairs; done += 32) {
      const rotation turn = done == 0 ? first : rope.turn(pair + done, row);
      TGRAPH_UNROLL
      for (int i = 0; i < Pairs; ++i) rotate(x[2 * i], x[2 * i + 1], i == (pair + done) >> 5 ? turn : rotation{});
    }
  }
};

template <int Pairs> struct prepared_step<ops::rms_norm, Pairs> {
  float gains[2 * Pairs];
  float epsilon;
  float inverse_size;

  TGRAPH_DEVICE prepared_step(const step_parameters<ops::rms_norm>& norm, const lane_pairs<Pairs>& pairs,
                              const step_row& /*row*/)
      : epsilon(norm.epsilon), inverse_size(reciprocal(2.0F * pairs.count)) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) gains[i] = pairs.has(i / 2) ? __ldg(norm.gain + pairs.element(i)) : 0;
  }

  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& x) const {
    float squares = 0;
    TGRAPH_UNROLL
    for (const float value : x.values) squares = fmaf(value, value, squares);
    const float scale = rsqrtf(fmaf(warp_sum(squares), inverse_size, epsilon));
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) x[i] *= scale * gains[i];
  }
};

template <int Pairs> struct prepared_step<ops::leading_rms_norm, Pairs> {
  float gains[2 * Pairs];
  float epsilon;
  float inverse_size;
  word normed = 0;  ///< A bit for each of this lane's values.

  TGRAPH_DEVICE prepared_step(const step_parameters<ops::leading_rms_norm>& norm, const lane_pairs<Pairs>& pairs,
                              const step_row& /*row*/)
      : epsilon(norm.epsilon), inverse_size(reciprocal(static_cast<float>(norm.size))) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) {
      const bool is_normed = pairs.element(i) < norm.size;
      gains[i] = is_normed ? __ldg(norm.gain + pairs.element(i)) : 0;
      normed |= word{is_normed} << i;
    }
  }

  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& x) const {
    float squares = 0;
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) squares += (normed >> i & 1) != 0 ? x[i] * x[i] : 0;
    const float scale = rsqrtf(fmaf(warp_sum(squares), inverse_size, epsilon));
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) x[i] *= (normed >> i & 1) != 0 ? scale * gains[i] : 1;
  }
};

template <int Pairs, std::derived_from<ops::head_step>... Step> struct prepared_steps {
  TGRAPH_DEVICE prepared_steps(const step_list<>& /*steps*/, const lane_pairs<Pairs>& /*pairs*/,
                               const step_row& /*row*/) {}
  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& /*x*/) const {}
};

template <int Pairs, class First, class... Rest> struct prepared_steps<Pairs, First, Rest...> {
  prepared_step<First, Pairs> first;
  prepared_steps<Pairs, Rest...> rest;

  TGRAPH_DEVICE prepared_steps(const step_list<First, Rest...>& steps, const lane_pairs<Pairs>& pairs,
                               const step_row& row)
      : first(steps.first, pairs, row), rest(steps.rest, pairs, row) {}

  TGRAPH_DEVICE void apply(loads<float, 2 * Pairs>& x) const {
    first.apply(x);
    rest.apply(x);
  }
};

/// A warp reads `count` heads of up to `Width` values, applies their steps and `scale`, and writes them as halves,
/// `stride` apart. They are of the token `back` before the context's.
template <int Width, int MostHeads = 1, class... Step>
TGRAPH_DEVICE void read_head(const head_source<Step...>& source, int head, const warp_context auto& context, __half* to,
                             float scale = 1, int back = 0, int count = 1, int stride = 0) {
  constexpr int each = Width / 32;
  // Then it lacks the registers to load early, or to keep offsets.
  constexpr bool is_wide = Width > largest_head;
  const lane_pairs<Width / 64> pairs(source, context.lane);
  const input_view view = source.x;
  const float* starts[MostHeads];
  TGRAPH_UNROLL
  for (int own = 0; own < MostHeads; ++own)
    starts[own] = view.at(context.token - back, 2 * (head + lesser(own, count - 1)) * pairs.count);
  const auto element = [&](int i) {
    if (!is_wide) return pairs.element(i);
    const element_pair own = source.steps.elements(opaque(context.lane) + i / 2 * 32);
    return i % 2 == 0 ? own.first : own.second;
  };
  const auto sources = [&](int i) {
    return load_source{starts[i / each] + element(i % each) * view.layout.column_stride, pairs.has(i % each / 2),
                       view.token_stride == 0};
  };
  loads<float, MostHeads * each> all;
  if constexpr (!is_wide) all.issue(sources);
  const prepared_steps<Width / 64, Step...> steps(source.steps, pairs, context.row(back));
  if constexpr (is_wide) all.issue(sources);
  context.receive(all, sources);
  TGRAPH_UNROLL
  for (int own = 0; own < MostHeads; ++own, to += stride) {
    if (own > 0 && own >= count) break;
    if (pairs.count % 8 != 0 && context.lane < 8)
      to[2 * pairs.count + context.lane] = __half{};  // Products take 16 at a time.
    loads<float, each> x;
    TGRAPH_UNROLL
    for (int i = 0; i < each; ++i) x[i] = all[own * each + i];
    steps.apply(x);
    TGRAPH_UNROLL
    for (int i = 0; i < each; ++i)
      if (pairs.has(i / 2)) to[element(i)] = __float2half_rn(clamp_to_half(x[i] * scale));
  }
}

/// Alone, rope takes a thread for each pair.
template <operation Op>
  requires std::derived_from<Op, ops::any_rope>
struct body<Op> {
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) {
    return divide_up(stage.source.shape.size() / 2, block_threads);
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    const int size = stage.source.shape.columns;
    const int count = stage.source.shape.rows * size / 2;
    for_each_element(context, count, [&](int index) {
      const int pair = index % (size / 2);
      const int start = 2 * (index - pair);
      const element_pair elements = stage.source.steps.elements(pair);
      const rotation turn = stage.source.steps.first.turn(pair, context.row());
      auto x = read<float, 2>(context, [&](int i) {
        return source_in(stage.source.x, context.token, start + (i == 0 ? elements.first : elements.second),
                         index < count);
      });
      if (index >= count) return;
      context.write(stage.y, start + elements.first, x[0] * turn.cosine - x[1] * turn.sine);
      context.write(stage.y, start + elements.second, x[0] * turn.sine + x[1] * turn.cosine);
    });
  }
};

}  // namespace tgraph::gpu::detail
