#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/body.cuh>

// A normalisation of a row that a block holds in its registers, so that it reads each operand once. A warp has `Runs`
// adjacent runs of 128 columns, and a lane four columns of each.
namespace tgraph::gpu::detail {

template <int Runs> TGRAPH_DEVICE int held_column(const block_context auto& context, int run) {
  return 128 * (Runs * context.warp + run) + 4 * context.lane;
}

template <int Runs> using held_values = loads<float4, Runs>;

/// The `y` of `compute`. Its loops are unrolled, so `slot`, which tells the operands which value is wanted, is a
/// constant wherever it is read.
template <int Runs, block_context Context> struct held_row {
  static constexpr int row = 0;

  const Context& context;
  float* shared;  ///< Has `block_sum_bytes`.
  int columns;
  mutable int slot = 0;
  mutable int turn = 0;
  mutable held_values<Runs> result{};

  TGRAPH_DEVICE float sum(int count, std::invocable<int> auto term) const {
    float total = 0;
    for_each(count, term, [&](float value) { total += value; });
    return warp_sum<1, block_warps / 2>(share(warp_sum(total), 0));
  }

  TGRAPH_DEVICE float max(int count, std::invocable<int> auto term) const {
    float top = -INFINITY;
    for_each(count, term, [&](float value) { top = fmaxf(top, value); });
    return warp_max<1, block_warps / 2>(share(warp_max(top), -INFINITY));
  }

  TGRAPH_DEVICE void fill(std::invocable<int> auto value) const {
    for_each(columns, value, [&](float found) { (&result[slot / 4].x)[slot % 4] = found; });
  }

 private:
  TGRAPH_DEVICE void for_each(int count, std::invocable<int> auto value, std::invocable<float> auto use) const {
    TGRAPH_UNROLL
    for (int i = 0; i < 4 * Runs; ++i) {
      slot = i;
      const int column = held_column<Runs>(context, i / 4) + i % 4;
      if (const float found = value(column); column < count) use(found);
    }
  }

  /// Lane `w` gets the value of warp `w`.
  TGRAPH_DEVICE float share(float value, float neutral) const {
    float* own = shared + turn++ % 2 * block_warps;
    if (context.lane == 0) own[context.warp] = value;
    context.sync();
    const int other = context.lane % block_warps;
    return 128 * Runs * other < columns ? own[other] : neutral;
  }
};

/// Operand number `Index`. A number takes one register.
template <int Runs, class Kind, int Index> class held_operand {
 public:
  TGRAPH_DEVICE held_operand(const auto& stage, const block_context auto& context) {
    if (is_number || stage.shapes[Index].columns == 1) {
      const float only = __ldg(stage.inputs[Index].data);
      TGRAPH_UNROLL
      for (float4& each : values_.values) each = {only, only, only, only};
    } else if constexpr (std::same_as<Kind, vector>) {
      TGRAPH_UNROLL
      for (int run = 0; run < Runs; ++run) {
        const load_source from = sources(stage, context)(run);
        values_[run] = {};
        if (!from.is_wanted) continue;
        // In a kernel of its own, the next blocks on this multiprocessor find it in L1.
        values_[run] = requires { context.arguments; } ? load_constant(from.address)
                                                       : __ldg(reinterpret_cast<const float4*>(from.address));
      }
    } else {
      values_.issue(sources(stage, context));
    }
  }

  TGRAPH_DEVICE void receive(const auto& stage, const block_context auto& context) {
    if (std::same_as<Kind, tensor> && stage.inputs[Index].token_stride != 0)
      context.receive(values_, sources(stage, context));
  }

  TGRAPH_DEVICE float operator[](int slot) const {
    return (&values_.values[is_number ? 0 : slot / 4].x)[is_number ? 0 : slot % 4];
  }

 private:
  static constexpr bool is_number = std::same_as<Kind, number>;

  static TGRAPH_DEVICE auto sources(const auto& stage, const block_context auto& context) {
    const int first = held_column<Runs>(context, 0);
    return [start = stage.inputs[Index].row(context.token) + first, left = stage.result.columns - first](int run) {
      return load_source{start + 128 * run, 128 * run < left, false};
    };
  }

  held_values<Runs> values_;
};

template <int Runs, std::derived_from<normalises> Op, class... Kind, int... Index>
TGRAPH_DEVICE held_values<Runs> compute_held(const record<Op>& stage, const block_context auto& context, float* shared,
                                             tensor (* /*signature*/)(Kind...), indices<Index...> /*all*/) {
  struct : held_operand<Runs, Kind, Index>... {
  } x{held_operand<Runs, Kind, Index>(stage, context)...};
  // The first operand is usually the last to arrive.
  ((Index > 0 ? static_cast<held_operand<Runs, Kind, Index>&>(x).receive(stage, context) : void()), ...);
  static_cast<held_operand<Runs, tensor, 0>&>(x).receive(stage, context);

  const held_row<Runs, std::remove_cvref_t<decltype(context)>> y{context, shared, stage.result.columns};
  const auto operand = [&](const auto& one) {
    return make_operand_rows(1, y.columns, [&](int /*row*/, int /*column*/) { return one[y.slot]; });
  };
  Op::compute(y, operand(static_cast<const held_operand<Runs, Kind, Index>&>(x))...);
  return y.result;
}

/// Any number of a token's blocks call it, and the first writes the result. Columns past the end give zeros.
template <int Runs, std::derived_from<normalises> Op>
TGRAPH_DEVICE held_values<Runs> normalise_held(const record<Op>& stage, const block_context auto& context,
                                               float* shared) {
  held_values<Runs> y = compute_held<Runs>(stage, context, shared, static_cast<typename Op::signature*>(nullptr),
                                           std::make_integer_sequence<int, record<Op>::arity>{});
  TGRAPH_UNROLL
  for (int run = 0; run < Runs; ++run)
    if (const int column = held_column<Runs>(context, run); context.block == 0 && column < stage.result.columns)
      context.write(stage.y, column, y[run]);
  return y;
}

}  // namespace tgraph::gpu::detail
