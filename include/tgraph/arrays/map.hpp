#pragma once

#include <tgraph/arrays/view.hpp>
#include <tgraph/ops/views.hpp>

namespace tgraph::arrays {
namespace detail {

template <class T> view<const T> fitted(view<T> x, const axes& extents) { return broadcast(x, extents); }
template <class Number>
  requires std::is_arithmetic_v<Number>
float fitted(Number x, const axes& /*extents*/) {
  return static_cast<float>(x);
}

/// Merges neighbouring axes wherever every view allows it, which leaves less arithmetic for each element.
template <class Y, class... Operand> void merge_axes(view<Y>& y, Operand&... operands) {
  const auto each_view = [&](auto visit) {
    const auto one = [&]<class T>(T& x) {
      if constexpr (is_view<T>) visit(x.extents, x.strides);
    };
    (one(y), ..., one(operands));
  };
  for (int next = 1, axis = 0; next < 4; ++next) {
    bool continues = true;
    each_view([&](axes& extents, axes& strides) {
      continues = continues && (extents[next] == 1 || strides[next] == strides[axis] * extents[axis]);
    });
    if (!continues && ++axis == next) continue;
    each_view([&](axes& extents, axes& strides) {
      extents[axis] *= std::exchange(extents[next], 1);
      if (!continues) strides[axis] = strides[next];
      strides[next] = 0;
    });
  }
}

template <int Count> TGRAPH_HOST_DEVICE run<float, Count> read_run(float x, const axes& /*index*/) {
  run<float, Count> result{};
  for (float& value : result.values) value = x;
  return result;
}
template <int Count, class T> TGRAPH_HOST_DEVICE run<T, Count> read_run(const view<const T>& x, const axes& index) {
  if (Count == 1 || x.strides[0] != 0) return load_run<Count>(x.at(index));
  run<T, Count> result{};
  for (T& value : result.values) value = *x.at(index);
  return result;
}

template <class Op, int Count, class Y, class... Operand> struct map_work {
  view<Y> y;
  axes runs;
  pack<Operand...> operands;

  TGRAPH_HOST_DEVICE void operator()(std::int64_t flat) const {
    axes index = unflatten(flat, runs);
    index[0] *= Count;
    operands.spread([&](const Operand&... each) { store_run(y.at(index), apply(read_run<Count>(each, index)...)); });
  }

  template <class... T> static TGRAPH_HOST_DEVICE run<Y, Count> apply(const run<T, Count>&... x) {
    if constexpr (std::same_as<Op, ops::copy> && (std::same_as<T, Y> && ...)) {
      return (x, ...);  // Keeps every bit, also of large integers.
    } else {
      run<Y, Count> result{};
      TGRAPH_UNROLL
      for (int i = 0; i < Count; ++i) {
        const float values[] = {to_float(x.values[i])...};
        result.values[i] = from_float<Y>(formula<Op>::evaluate(values));
      }
      return result;
    }
  }
};

template <class Op, class Y, class... Operand> void map(const executor auto& where, view<Y> y, Operand... operands) {
  constexpr int count = 16 / sizeof(Y);
  merge_axes(y, operands...);
  const auto allows_runs = []<class T>(const T& x) {
    if constexpr (is_view<T>) return x.strides[0] == 0 || has_runs(x, count);
    return true;
  };
  axes runs = y.extents;
  runs[0] /= count;
  if (has_runs(y, count) && (allows_runs(operands) && ...))
    return where.for_each(runs.product(), map_work<Op, count, Y, Operand...>{y, runs, {{operands}...}});

  // On a GPU this is about half as fast as whole runs, and so comes second.
  if constexpr (std::same_as<Op, ops::copy> && (std::same_as<Operand, view<const Y>> && ...)) {
    const view<const Y> x = (operands, ...);
    const auto is_pitched = [](const auto& v) {
      return v.strides[0] == 1 && v.extents[2] * v.extents[3] == 1 &&
             (v.extents[1] == 1 || v.strides[1] >= v.extents[0]);
    };
    const auto pitch = [](const auto& v) { return sizeof(Y) * greater(v.strides[1], v.extents[0]); };
    if (is_pitched(x) && is_pitched(y) &&
        where.copy_pitched(y.data, pitch(y), x.data, pitch(x), sizeof(Y) * y.extents[0], y.extents[1]))
      return;
  }
  where.for_each(y.extents.product(), map_work<Op, 1, Y, Operand...>{y, y.extents, {{operands}...}});
}

}  // namespace detail

/// `y = Op(operands...)` for any pointwise op. An operand's axes of 1 are repeated. `y` may be an operand itself, but
/// must not overlap one in any other way.
template <std::derived_from<pointwise> Op, element Y, operand... Operand>
  requires(sizeof...(Operand) == detail::formula<Op>::arity)
void map(const executor auto& where, view<Y> y, Operand... operands) {
  if (y.extents.product() > 0) detail::map<Op>(where, y, detail::fitted(operands, y.extents)...);
}

/// Between any two views, converting if their types differ.
template <element Y, element X> void copy(const executor auto& where, view<Y> y, view<X> x) {
  arrays::map<ops::copy>(where, y, x);
}

}  // namespace tgraph::arrays
