#pragma once

#include <tgraph/base/portability.hpp>

namespace tgraph {

/// The size of one token's part of a value: `rows` rows, such as heads, of `columns` values each.
struct shape {
  int columns = 1;
  int rows = 1;

  TGRAPH_HOST_DEVICE constexpr int size() const { return columns * rows; }
  friend constexpr bool operator==(shape, shape) = default;
};

namespace detail {

/// Where a value's elements lie in its buffer, counted in the order of its rows and columns.
struct layout {
  int columns = 0;  ///< Elements in a run. 0: they are all adjacent, and the strides do not apply.
  int row_stride = 0;
  int column_stride = 1;

  TGRAPH_HOST_DEVICE constexpr bool is_dense() const { return columns == 0; }
  TGRAPH_HOST_DEVICE constexpr bool is_one_value() const { return row_stride == 0 && column_stride == 0; }
  TGRAPH_HOST_DEVICE constexpr int operator()(int index) const {
    return is_dense() ? index : index / columns * row_stride + index % columns * column_stride;
  }
};

}  // namespace detail
}  // namespace tgraph
