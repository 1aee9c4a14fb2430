#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/elements.hpp>
#include <tgraph/ops/pointwise.hpp>

namespace tgraph {
namespace ops {

/// `count` values of each row, from `first`. It costs nothing.
struct slice : op, detail::reinterprets {
  static constexpr const char* name = "slice";
  using signature = tensor(tensor x, number first, number count);

  static shape result(const operand& x, const operand& first, const operand& count) {
    const int start = first.whole_number(0, x.shape.columns - 1);
    return {count.whole_number(1, x.shape.columns - start), x.shape.rows};
  }
  static detail::selection select(const operand& x, const operand& first, const operand& count) {
    const int columns = static_cast<int>(count.number);
    detail::selection part;
    part.offset = static_cast<int>(first.number);
    if (x.shape.rows > 1 && columns < x.shape.columns) part.layout = {columns, x.shape.columns, 1};
    return part;
  }
};

/// Swaps rows and columns. It costs nothing.
struct transpose : op, detail::reinterprets {
  static constexpr const char* name = "transpose";
  using signature = tensor(tensor x);

  static shape result(const operand& x) { return {x.shape.rows, x.shape.columns}; }
  static detail::selection select(const operand& x) { return {0, {x.shape.rows, 1, x.shape.columns}}; }
};

/// Each row's one value, `count` times. It costs nothing.
struct repeat : op, detail::reinterprets {
  static constexpr const char* name = "repeat";
  using signature = tensor(tensor x, number count);
  static shape result(const operand& x, const operand& count) {
    require(x.shape.columns == 1, x.name, " has rows of ", x.shape.columns, " values, but only one can be repeated");
    return {count.whole_number(1, (1 << 30) / x.shape.rows), x.shape.rows};
  }
  static detail::selection select(const operand& /*x*/, const operand& count) {
    return {0, {static_cast<int>(count.number), 1, 0}};
  }
};

/// A row, `count` times. It costs nothing.
struct repeat_row : op, detail::reinterprets {
  static constexpr const char* name = "repeat_row";
  using signature = tensor(tensor x, number count);

  static shape result(const operand& x, const operand& count) {
    require(x.shape.rows == 1, x.name, " has ", x.shape.rows, " rows, but only one can be repeated");
    return {x.shape.columns, count.whole_number(1, (1 << 30) / x.shape.columns)};
  }

  static detail::selection select(const operand& x, const operand& /*count*/) { return {0, {x.shape.columns, 0, 1}}; }
};

/// Puts a view's values next to each other.
struct copy : pointwise {
  static constexpr const char* name = "copy";
  using signature = tensor(tensor);
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x; }
};

/// Rounds to what a `T` can hold. In a graph the result is still kept as a float.
template <element Element> struct cast : pointwise {
  static constexpr const char* name = "cast";
  using signature = tensor(tensor);
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return rounded_like(Element{}, x); }
};

}  // namespace ops

inline constexpr function<ops::slice> slice;
inline constexpr function<ops::transpose> transpose;
inline constexpr function<ops::repeat> repeat;
inline constexpr function<ops::repeat_row> repeat_row;
inline constexpr function<ops::copy> copy;
template <element T> constexpr tensor cast(tensor_operand x) { return function<ops::cast<T>>{}(x); }

}  // namespace tgraph
