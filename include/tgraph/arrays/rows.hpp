#pragma once

#include <tgraph/arrays/view.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/row_access.hpp>
#include <tgraph/ops/rowwise.hpp>

namespace tgraph::arrays {
namespace detail {

template <class T> tgraph::operand facts_of_operand(const T& x) {
  if constexpr (is_view<T>) {
    require(x.extents[0] * x.extents[1] < 1 << 30, "a view has ", x.extents[0] * x.extents[1],
            " values on its first two axes, which is 2^30 or more; use the other two");
    return {"a view", {static_cast<int>(x.extents[0]), static_cast<int>(x.extents[1])}};
  } else {
    return {"a number", {}, static_cast<double>(x), true};
  }
}

template <class T> view<const T> batched(view<T> x, const axes& extents) { return broadcast(x, extents, 2); }
template <class Number>
  requires std::is_arithmetic_v<Number>
float batched(Number x, const axes& /*extents*/) {
  return static_cast<float>(x);
}

/// With `IsDense`, the values of every row are adjacent.
template <class Op, bool IsDense, class Y, class... Operand> struct rows_work {
  view<Y> y;
  pack<Operand...> operands;

  template <class Team> TGRAPH_HOST_DEVICE void operator()(Team team, std::int64_t flat) const {
    const axes index = unflatten(flat, {{1, y.extents[1], y.extents[2], y.extents[3]}});
    Y* to = y.at(index);
    const auto own = make_result_row(team, static_cast<int>(index[1]), static_cast<int>(y.extents[0]),
                                     [to, stride = y.strides[0]](int column, float value) {
                                       to[IsDense ? column : column * stride] = from_float<Y>(value);
                                     });
    const auto rows_of = [&]<class T>(const T& x) {
      if constexpr (is_view<T>) {
        return make_operand_rows(static_cast<int>(x.extents[1]), static_cast<int>(x.extents[0]),
                                 [from = x.at({{0, 0, index[2], index[3]}}), strides = x.strides](int row, int column) {
                                   return to_float((from + row * strides[1])[IsDense ? column : column * strides[0]]);
                                 });
      } else {
        return make_operand_rows(1, 1, [x](int /*row*/, int /*column*/) { return x; });
      }
    };
    operands.spread([&](const Operand&... each) { Op::compute(own, rows_of(each)...); });
  }
};

}  // namespace detail

/// `y = Op(operands...)` for a norm or any `rowwise` op. Axes 0 and 1 are the columns and rows that the op describes,
/// and the others are a batch, over which an operand may be repeated. `y` must not overlap an operand.
template <std::derived_from<tgraph::detail::makes_rows> Op, element Y, operand... Operand>
void rows(const executor auto& where, view<Y> y, Operand... operands) {
  if (y.extents.product() == 0) return;
  const shape wanted = Op::result(detail::facts_of_operand(operands)...);
  require(wanted == detail::facts_of_operand(y).shape, Op::name, " gives ", wanted.rows, " rows of ", wanted.columns,
          ", but the result has ", y.extents[1], " of ", y.extents[0]);
  const int width = detail::most_of(wanted.columns, detail::facts_of_operand(operands).shape.columns...);
  const auto run = [&]<bool IsDense> {
    using work = detail::rows_work<Op, IsDense, Y, decltype(detail::batched(operands, y.extents))...>;
    where.for_each_team(y.extents.product() / y.extents[0], width,
                        work{y, {{detail::batched(operands, y.extents)}...}});
  };
  const auto is_dense = []<class T>(const T& x) {
    if constexpr (detail::is_view<T>) return x.strides[0] == 1;
    return true;
  };
  (is_dense(y) && ... && is_dense(operands)) ? run.template operator()<true>() : run.template operator()<false>();
}

}  // namespace tgraph::arrays
