#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/recurrent.hpp>

#include <cmath>
#include <cstring>

namespace tgraph::cpu::detail {

template <> struct body<ops::store_state> {
  static void run(const parameters<ops::store_state>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.to.size);
    for (int token = 0; token < context.tokens; ++token) {
      const step_row& row = context.rows[token];
      float* to = stage.to.after(row.sequence, row.index);
      for (int i = begin; i < end && row.later < stage.to.slots; ++i) to[i] = *stage.x.at(token, i);
    }
  }
};

template <operation Op>
  requires ops::convolves<Op>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    const convolution_source& source = stage.source;
    const int span = stage.is_unit ? source.shape.columns : 1;  // Threads share whole spans.
    const auto [first_span, end_span] = context.share(source.history.size / span);
    const int begin = first_span * span;
    const int end = end_span * span;
    for (int token = 0; token < context.tokens; ++token) {
      const step_row& row = context.rows[token];
      float* newest = source.history.after(row.sequence, row.index);
      float* y = stage.y.row(token);
      for (int i = begin; i < end; ++i) {
        newest[i] = *source.x.at(token, i);
        y[i] = 0;
      }
      for (int back = lesser(source.width - 1, row.index); back >= 0; --back) {
        const float* past = source.history.after(row.sequence, row.index - back);
        for (int i = begin; i < end; ++i) y[i] += *source.tap(i, back) * past[i];
      }
      for (int i = begin; i < end; ++i) y[i] = Op::activation_type::apply(y[i]);
      if constexpr (std::derived_from<Op, ops::any_gated_convolution>)
        for (int i = begin; i < end; ++i) y[i] *= *stage.gate.at(token, i);
      for (int first = begin; stage.is_unit && first < end; first += span) make_unit(y + first, span, stage.epsilon);
    }
  }

 private:
  static void make_unit(float* row, int size, float epsilon) {
    double squares = 0;
    for (int i = 0; i < size; ++i) squares += row[i] * row[i];
    const float scale = 1 / fmaxf(sqrtf(static_cast<float>(squares)), epsilon);
    for (int i = 0; i < size; ++i) row[i] *= scale;
  }
};

/// A thread takes a value head through all the tokens, with its matrix in scratch.
class delta_head {
 public:
  delta_head(const delta_net_parameters& stage, const context& context, int head)
      : stage_(stage), head_(head), size_(stage.core.size), matrix_(reinterpret_cast<float*>(context.own_scratch)) {}

  void step(int token, const step_row& row) const {
    const delta_core& core = stage_.core;
    if (row.earlier == 0) copy(matrix_, core.before(row.sequence, row.index, head_));
    update(token);
    const bool is_kept = row.later < core.snapshots;
    if (is_kept || core.stored.slots == 0)
      copy(core.snapshot(token, row.sequence, row.index, head_), is_kept ? matrix_ : nullptr);
  }

 private:
  /// Null stands for zeros.
  void copy(float* to, const float* from) const {
    const std::size_t bytes = sizeof(float) * size_ * size_;
    from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
  }

  float dot(const float* a, const float* b) const {
    float lanes[16] = {};  // Independent sums, which compilers vectorise.
    for (int first = 0; first < size_; first += 16)
      for (int i = 0; i < 16; ++i) lanes[i] += a[first + i] * b[first + i];
    float total = 0;
    for (const float lane : lanes) total += lane;
    return total;
  }

  void update(int token) const {
    const delta_core& core = stage_.core;
    float query[largest_delta_head];
    float key[largest_delta_head];
    float decay[largest_delta_head];
    const int first_key = core.key_head_of(head_) * size_;
    for (int i = 0; i < size_; ++i) {
      query[i] = *stage_.queries.at(token, first_key + i) / sqrtf(static_cast<float>(size_));
      key[i] = *stage_.keys.at(token, first_key + i);
      decay[i] = i < core.gates_a_head ? expf(*core.gates.at(token, head_ * core.gates_a_head + i)) : decay[0];
    }
    const float beta = *core.beta.at(token, head_);
    for (int j = 0; j < size_; ++j) {
      float* row = matrix_ + j * size_;
      for (int i = 0; i < size_; ++i) row[i] *= decay[i];
      const float delta = beta * (*stage_.values.at(token, head_ * size_ + j) - dot(row, key));
      for (int i = 0; i < size_; ++i) row[i] += delta * key[i];
      core.y.row(token)[head_ * size_ + j] = dot(row, query);
    }
  }

  const delta_net_parameters& stage_;
  int head_;
  int size_;
  float* matrix_;
};

template <operation Op>
  requires std::same_as<Op, ops::gated_delta_net> || std::same_as<Op, ops::stored_delta_net>
struct body<Op> {
  static scratch_size scratch(const parameters<Op>& stage, int /*most_tokens*/) {
    return {0, sizeof(float) * stage.core.size * stage.core.size};
  }

  static void run(const parameters<Op>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.core.value_heads);
    for (int head = begin; head < end; ++head) {
      const delta_head own(stage, context, head);
      for (int token = 0; token < context.tokens; ++token) own.step(token, context.rows[token]);
    }
  }
};

}  // namespace tgraph::cpu::detail
