#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/elements.hpp>

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

// Single ops on the caller's own memory, outside any model.
namespace tgraph::arrays {

/// A number for each of four axes, fastest first.
struct axes {
  std::int64_t values[4];

  TGRAPH_HOST_DEVICE constexpr std::int64_t operator[](int axis) const { return values[axis]; }
  TGRAPH_HOST_DEVICE constexpr std::int64_t& operator[](int axis) { return values[axis]; }
  TGRAPH_HOST_DEVICE constexpr std::int64_t product() const { return values[0] * values[1] * values[2] * values[3]; }
  friend constexpr bool operator==(const axes&, const axes&) = default;
};

/// Elements that belong to someone else, on up to four axes. Strides count elements.
template <class T> struct view {
  T* data = nullptr;
  axes extents{{1, 1, 1, 1}};
  axes strides{};

  view() = default;
  view(T* start, const axes& sizes, const axes& steps) : data(start), extents(sizes), strides(steps) {}

  /// Without gaps.
  view(T* start, std::initializer_list<std::int64_t> sizes) : data(start) {
    require(sizes.size() <= 4, "a view has at most 4 axes, not ", sizes.size());
    std::int64_t stride = 1;
    for (int axis = 0; axis < 4; stride *= extents[axis++]) {
      if (axis < std::ssize(sizes)) extents[axis] = sizes.begin()[axis];
      require(extents[axis] >= 0, "a view cannot have an extent of ", extents[axis]);
      strides[axis] = stride;
    }
  }

  /// From an mdspan, whose last axis becomes the first.
  template <class Span>
    requires(Span::rank() <= 4 && Span::is_always_strided() &&
             std::is_convertible_v<typename Span::data_handle_type, T*>)
  explicit view(const Span& span) : data(span.data_handle()) {
    for (std::size_t axis = 0; axis < Span::rank(); ++axis) {
      extents.values[axis] = static_cast<std::int64_t>(span.extent(Span::rank() - 1 - axis));
      strides.values[axis] = static_cast<std::int64_t>(span.stride(Span::rank() - 1 - axis));
    }
  }

  template <class Other>
    requires std::same_as<const Other, T>
  view(const view<Other>& other)
      : view(other.data, other.extents, other.strides) {}  // NOLINT(google-explicit-constructor)

  view slice(int axis, std::int64_t first, std::int64_t count) const {
    require(axis >= 0 && axis < 4 && first >= 0 && count >= 0 && count <= extents[axis] - first, "cannot take ", count,
            " entries from ", first, " on axis ", axis);
    view part(data + first * strides[axis], extents, strides);
    part.extents[axis] = count;
    return part;
  }

  /// Axis `i` of the result is axis `order[i]` of this.
  view permute(const int (&order)[4]) const {
    view result = *this;
    unsigned seen = 0;
    for (int axis = 0; axis < 4; ++axis) {
      require(order[axis] >= 0 && order[axis] < 4 && (seen & 1U << order[axis]) == 0,
              "a permutation names each of the axes 0 to 3 once");
      seen |= 1U << order[axis];
      result.extents[axis] = extents[order[axis]];
      result.strides[axis] = strides[order[axis]];
    }
    return result;
  }

  TGRAPH_HOST_DEVICE T* at(const axes& index) const {
    return data + index[0] * strides[0] + index[1] * strides[1] + index[2] * strides[2] + index[3] * strides[3];
  }
};

/// Runs ops: `on_host`, or `on_stream` for device memory. It has
///
///     for_each(count, f)                   // f(index)
///     for_each_team(count, width, f)       // f(team, index), where each call reads about `width` values
///     bool copy_pitched(to, to_pitch, from, from_pitch, bytes, rows)   // false if it has no special way
template <class T>
concept executor = T::is_executor;

namespace detail {

using namespace tgraph::detail;  // NOLINT(google-build-using-namespace)

TGRAPH_HOST_DEVICE axes unflatten(std::int64_t flat, const axes& extents) {
  axes index{};
  TGRAPH_UNROLL
  for (int axis = 0; axis < 4; ++axis) {
    const std::int64_t rest = flat < extents[axis] ? 0 : flat / extents[axis];
    index[axis] = flat - rest * extents[axis];
    flat = rest;
  }
  return index;
}

/// `x` with its extents of 1, from axis `first` on, repeated to fill `extents`.
template <class T> view<T> broadcast(view<T> x, const axes& extents, int first = 0) {
  for (int axis = first; axis < 4; ++axis) {
    require(x.extents[axis] == extents[axis] || x.extents[axis] == 1, "an operand has ", x.extents[axis],
            " entries on axis ", axis, ", but the result has ", extents[axis]);
    if (x.extents[axis] == 1) x.strides[axis] = 0;
    x.extents[axis] = extents[axis];
  }
  return x;
}

/// Adjacent elements that move as one.
template <class T, int Count> struct alignas(lesser<std::size_t>(16, Count * sizeof(T))) run {
  T values[Count];
};

template <int Count, class T> TGRAPH_HOST_DEVICE run<T, Count> load_run(const T* from) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const run<T, Count>*>(from);
#else
  return read_unaligned<run<T, Count>>(from);
#endif
}

template <int Count, class T> TGRAPH_HOST_DEVICE void store_run(T* to, const run<T, Count>& values) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<run<T, Count>*>(to) = values;
#else
  memcpy(to, &values, sizeof values);
#endif
}

/// Whether axis 0 can be read in runs of `count`.
template <class T> bool has_runs(const view<T>& x, int count) {
  return x.strides[0] == 1 && (x.extents[0] | x.strides[1] | x.strides[2] | x.strides[3]) % count == 0 &&
         reinterpret_cast<std::uintptr_t>(x.data) % lesser<std::size_t>(16, count * sizeof(T)) == 0;
}

/// A tuple that device code can use.
template <int Index, class T> struct member {
  T value;
};
template <class Indices, class... T> struct members;
template <int... Index, class... T> struct members<std::integer_sequence<int, Index...>, T...> : member<Index, T>... {
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Visitor> TGRAPH_HOST_DEVICE void spread(Visitor visit) const { visit(member<Index, T>::value...); }
};
template <class... T> using pack = members<std::make_integer_sequence<int, sizeof...(T)>, T...>;

template <class T> inline constexpr bool is_view = false;
template <element T> inline constexpr bool is_view<view<T>> = true;

}  // namespace detail

/// A view, or a number that stands for every element.
template <class T>
concept operand = detail::is_view<T> || std::is_arithmetic_v<T>;

}  // namespace tgraph::arrays
