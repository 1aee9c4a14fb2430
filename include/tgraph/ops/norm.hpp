#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/split_rules.hpp>
#include <tgraph/ops/pointwise.hpp>
#include <tgraph/ops/row_access.hpp>

namespace tgraph {
namespace ops {

/// An op on each row alone. Attention and cache writes can apply those below to a head as they read it.
struct head_step : op {
  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
};

/// Scales each row to unit root mean square, then by a learned gain.
///
///     y[i] = gain[i] * x[i] / sqrt(mean(x^2) + epsilon)
struct rms_norm : head_step, detail::makes_rows, detail::normalises {
  static constexpr const char* name = "rms_norm";
  using signature = tensor(tensor x, vector gain, number epsilon);
  static constexpr std::array operand_names{"x", "gain", "epsilon"};

  static shape result(const operand& x, const operand& gain, const operand& epsilon) {
    require(gain.shape == shape{x.shape.columns}, gain.name, " has ", gain.shape.size(), " values, but the rows of ",
            x.name, " have ", x.shape.columns);
    require(epsilon.number >= 0, epsilon.name, " is negative");
    return x.shape;
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto gain, auto epsilon) {
    const auto squares = y.sum(x.columns, [&](auto i) { return x(y.row, i) * x(y.row, i); });
    using detail::inverse_root_of_mean;
    const auto scale = inverse_root_of_mean(squares, x.columns, epsilon(0, 0));
    y.fill([&](auto i) { return x(y.row, i) * scale * gain(0, i); });
  }
};

/// `rms_norm` of as many of each row's first values as there are gains. The others are copied.
struct leading_rms_norm : head_step, detail::makes_rows {
  static constexpr const char* name = "leading_rms_norm";
  using signature = rms_norm::signature;
  static constexpr std::array operand_names = rms_norm::operand_names;

  static shape result(const operand& x, const operand& gain, const operand& epsilon) {
    rms_norm::result({x.name, {detail::lesser(x.shape.columns, gain.shape.size())}}, gain, epsilon);
    return x.shape;
  }

  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto gain, auto epsilon) {
    const int size = gain.columns;
    const auto squares = y.sum(size, [&](auto i) { return x(y.row, i) * x(y.row, i); });
    using detail::inverse_root_of_mean;
    const auto scale = inverse_root_of_mean(squares, size, epsilon(0, 0));
    y.fill([&](auto i) { return x(y.row, i) * (i < size ? scale * gain(0, i) : 1); });
  }
};

}  // namespace ops

inline constexpr function<ops::rms_norm> rms_norm;
inline constexpr function<ops::leading_rms_norm> leading_rms_norm;

}  // namespace tgraph
