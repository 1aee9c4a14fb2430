#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/cpu/matmul/projection.hpp>
#include <tgraph/plan/stages/head_steps.hpp>

namespace tgraph::cpu::detail {

/// Whole heads of one token, one after another.
struct token_heads {
  float* values;
  tgraph::shape shape;
  const step_row& row;
};

/// Of the first `size` values of each head.
inline void normalise(const step_parameters<ops::rms_norm>& norm, const token_heads& heads, int size) {
  for (float* x = heads.values; x < heads.values + heads.shape.size(); x += heads.shape.columns) {
    const float scale = inverse_root_mean_square(x, size, norm.epsilon);
    for (int i = 0; i < size; ++i) x[i] *= scale * norm.gain[i];
  }
}

inline void apply(const step_parameters<ops::rms_norm>& norm, const token_heads& heads) {
  normalise(norm, heads, heads.shape.columns);
}

inline void apply(const step_parameters<ops::leading_rms_norm>& norm, const token_heads& heads) {
  normalise(norm, heads, norm.size);
}

template <std::derived_from<ops::any_rope> Rope>
void apply(const step_parameters<Rope>& rope, const token_heads& heads) {
  for (int pair = rope.first_pair; pair < rope.first_pair + rope.pairs; ++pair) {
    const auto [first, second] = rope.elements(pair);
    const auto [cosine, sine] = rope.turn(pair, heads.row);
    for (float* x = heads.values; x < heads.values + heads.shape.size(); x += heads.shape.columns) {
      const float turned = x[first] * cosine - x[second] * sine;
      x[second] = x[first] * sine + x[second] * cosine;
      x[first] = turned;
    }
  }
}

template <class... Step> void apply(const step_list<Step...>& steps, const token_heads& heads) {
  if constexpr (sizeof...(Step) > 0) {
    apply(steps.first, heads);
    apply(steps.rest, heads);
  }
}

template <class... Step>
void read_heads(const head_source<Step...>& source, const context& context, int token, range heads, float* to) {
  const shape part{source.shape.columns, heads.end - heads.begin};
  for (int i = 0; i < part.size(); ++i) to[i] = *source.x.at(token, heads.begin * part.columns + i);
  apply(source.steps, {to, part, context.rows[token]});
}

template <operation Op>
  requires std::derived_from<Op, ops::any_rope>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token)
      read_heads(stage.source, context, token, {0, stage.source.shape.rows}, stage.y.row(token));
  }
};

}  // namespace tgraph::cpu::detail
