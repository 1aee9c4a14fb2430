#pragma once

#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/split_rules.hpp>
#include <tgraph/ops/row_access.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph {

/// The base of ops that make their result a row at a time. One more member makes such an op run everywhere:
///
///     static TGRAPH_HOST_DEVICE void compute(auto& y, auto... operands);
///
/// An operand `x` has `x.rows` and `x.columns`, and gives its values as `x(row, column)`; a number is `x(0, 0)`.
/// `y` is row `y.row` of the result, of `y.columns` values. Many threads may run `compute` together, and then share
/// the work of these, which they must all call:
///
///     y.sum(count, f), y.max(count, f)   // of f(0) to f(count - 1)
///     y.fill(f)                          // y[column] = f(column)
///     y.set(column, value)
///
/// For WebGPU, `compute` is run on symbols. So it says `auto` for every value and index that is not a size, turns a
/// value into an index with `to_index`, and declares `static constexpr bool is_generic = true`.
struct rowwise : op, detail::makes_rows {};

/// Rounds towards zero.
TGRAPH_HOST_DEVICE int to_index(float value) { return static_cast<int>(value); }

/// The base of a `rowwise` op that fuses as the norms do. Its result has the shape of its first operand, it ends in its
/// only `fill`, and each `f(i)` reads only numbers and column `i` of its own row.
struct normalisation : rowwise, detail::normalises {};

namespace detail {

/// Indices travel as floats, whose last two bits the persistent kernel takes.
inline constexpr int most_indices = 1 << 22;

inline void check_indexable(const operand& x, int count) {
  require(count <= most_indices, x.name, " has ", count, " entries to choose from, but at most ", most_indices,
          " are supported");
}

}  // namespace detail

namespace ops {

/// `gain * (x - mean(x)) / sqrt(variance(x) + epsilon) + bias`
struct layer_norm : normalisation {
  static constexpr const char* name = "layer_norm";
  using signature = tensor(tensor x, vector gain, vector bias, number epsilon);

  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
  static shape result(const operand& x, const operand& gain, const operand& bias, const operand& /*epsilon*/) {
    for (const operand* each : {&gain, &bias})
      require(each->shape == shape{x.shape.columns}, each->name, " has ", each->shape.size(),
              " values, but the rows of ", x.name, " have ", x.shape.columns);
    return x.shape;
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto gain, auto bias, auto epsilon) {
    const auto mean = y.sum(x.columns, [&](auto i) { return x(y.row, i); }) / x.columns;
    const auto squares = y.sum(x.columns, [&](auto i) { return (x(y.row, i) - mean) * (x(y.row, i) - mean); });
    using detail::inverse_root_of_mean;
    const auto scale = inverse_root_of_mean(squares, x.columns, epsilon(0, 0));
    y.fill([&](auto i) { return (x(y.row, i) - mean) * scale * gain(0, i) + bias(0, i); });
  }
};

/// `x / max(|x|, epsilon)`
struct l2_norm : normalisation {
  static constexpr const char* name = "l2_norm";
  using signature = tensor(tensor x, number epsilon);

  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
  static shape result(const operand& x, const operand& /*epsilon*/) { return x.shape; }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto epsilon) {
    const auto scale =
        1 / fmaxf(sqrtf(y.sum(x.columns, [&](auto i) { return x(y.row, i) * x(y.row, i); })), epsilon(0, 0));
    y.fill([&](auto i) { return x(y.row, i) * scale; });
  }
};

struct softmax : rowwise {
  static constexpr const char* name = "softmax";
  using signature = tensor(tensor x);

  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
  static shape result(const operand& x) { return x.shape; }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x) {
    const auto top = y.max(x.columns, [&](auto i) { return x(y.row, i); });
    const auto scale = 1 / y.sum(x.columns, [&](auto i) { return expf(x(y.row, i) - top); });
    y.fill([&](auto i) { return expf(x(y.row, i) - top) * scale; });
  }
};

/// The indices of each row's `k` largest values, largest first. Ties go to the lower index, and NaN counts as least.
struct top_k : rowwise {
  static constexpr const char* name = "top_k";
  using signature = tensor(tensor x, number k);

  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
  static shape result(const operand& x, const operand& k) {
    detail::check_indexable(x, x.shape.columns);
    return {k.whole_number(1, x.shape.columns), x.shape.rows};
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto... /*k*/) {
    const auto value = [&](auto i) { return fmaxf(x(y.row, i), -INFINITY); };
    decltype(x(0, 0)) last_value = INFINITY;
    decltype(x(0, 0)) last_index = -1;
    for (int rank = 0; rank < y.columns; ++rank) {
      const auto is_left = [&](auto i) {
        return value(i) < last_value || (value(i) == last_value && 1.0F * i > last_index);
      };
      const auto top = y.max(x.columns, [&](auto i) { return is_left(i) ? value(i) : -INFINITY; });
      last_index = 0 - y.max(x.columns, [&](auto i) { return is_left(i) && value(i) == top ? -1.0F * i : -INFINITY; });
      last_value = top;
      y.set(rank, last_index);
    }
  }
};

/// `top_k` of 1.
struct argmax : top_k {
  static constexpr const char* name = "argmax";
  using signature = tensor(tensor x);
  static shape result(const operand& x) { return top_k::result(x, {"k", {}, 1}); }
};

/// Row `r` is row `indices[r]` of `x`, or zeros if there is none.
struct gather_rows : rowwise {
  static constexpr const char* name = "gather_rows";
  using signature = tensor(tensor x, tensor indices);

  static shape result(const operand& x, const operand& indices) {
    detail::check_indexable(x, x.shape.rows);
    return {x.shape.columns, indices.shape.size()};
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto indices) {
    const auto index = indices(y.row / indices.columns, y.row % indices.columns);
    y.fill([&](auto i) { return index >= 0 && index < x.rows ? x(to_index(index), i) : 0; });
  }
};

/// `x`, with row `indices[r]` replaced by row `r` of `rows`. Of equal indices the last wins.
struct scatter_rows : rowwise {
  static constexpr const char* name = "scatter_rows";
  using signature = tensor(tensor x, tensor rows, tensor indices);

  static shape result(const operand& x, const operand& rows, const operand& indices) {
    detail::check_indexable(x, detail::greater(x.shape.rows, rows.shape.rows));
    require(rows.shape == shape{x.shape.columns, indices.shape.size()}, rows.name, " has ", rows.shape.rows,
            " rows of ", rows.shape.columns, ", but there are ", indices.shape.size(), " indices into rows of ",
            x.shape.columns);
    return x.shape;
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto rows, auto indices) {
    const auto source = y.max(
        rows.rows, [&](auto r) { return indices(r / indices.columns, r % indices.columns) == y.row ? 1.0F * r : -1; });
    y.fill([&](auto i) { return source >= 0 ? rows(to_index(source), i) : x(y.row, i); });
  }
};

/// Each row of `a`, followed by that of `b`.
struct concat : rowwise {
  static constexpr const char* name = "concat";
  using signature = tensor(tensor a, tensor b);

  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
  static shape result(const operand& a, const operand& b) {
    require(a.shape.rows == b.shape.rows, a.name, " has ", a.shape.rows, " rows, but ", b.name, " has ", b.shape.rows);
    return {a.shape.columns + b.shape.columns, a.shape.rows};
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto a, auto b) {
    y.fill([&](auto i) { return i < a.columns ? a(y.row, i) : b(y.row, i - a.columns); });
  }
};

}  // namespace ops

inline constexpr function<ops::layer_norm> layer_norm;
inline constexpr function<ops::l2_norm> l2_norm;
inline constexpr function<ops::softmax> softmax;
inline constexpr function<ops::top_k> top_k;
inline constexpr function<ops::argmax> argmax;
inline constexpr function<ops::gather_rows> gather_rows;
inline constexpr function<ops::scatter_rows> scatter_rows;
inline constexpr function<ops::concat> concat;

}  // namespace tgraph
