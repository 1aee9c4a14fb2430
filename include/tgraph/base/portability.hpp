#pragma once

#include <concepts>
#include <cstdint>

/// Marks a function, such as a pointwise op's `apply`, that runs on both the CPU and the GPU.
#ifdef __CUDACC__
#define TGRAPH_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TGRAPH_HOST_DEVICE inline
#endif

// Marks a function that is the same for every model, and is defined in its header's .ipp file. A program that links
// tgraph::runtime takes it from there, which spares each of its files most of their compile time.
#ifdef TGRAPH_WITH_RUNTIME
#define TGRAPH_COMPILED_ONCE
#else
#define TGRAPH_COMPILED_ONCE inline
#endif

#ifdef __CUDA_ARCH__
#define TGRAPH_UNROLL _Pragma("unroll")
#define TGRAPH_ROLLED _Pragma("unroll 1")
#else
#define TGRAPH_UNROLL
#define TGRAPH_ROLLED
#endif

namespace tgraph {

/// An index into a model's vocabulary.
using token = std::int32_t;

namespace detail {

using byte = std::uint8_t;

// Device code cannot call std::min and std::max.
template <std::totally_ordered T> TGRAPH_HOST_DEVICE constexpr T lesser(T a, T b) { return b < a ? b : a; }
template <std::totally_ordered T> TGRAPH_HOST_DEVICE constexpr T greater(T a, T b) { return a < b ? b : a; }

template <std::same_as<int>... Rest> constexpr int most_of(int first, Rest... rest) {
  return ((first = greater(first, rest)), ..., first);
}

template <std::integral T> TGRAPH_HOST_DEVICE constexpr T divide_up(T value, int divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T> TGRAPH_HOST_DEVICE constexpr T round_up(T value, int multiple) {
  return divide_up(value, multiple) * multiple;
}

template <class One, class... All> TGRAPH_HOST_DEVICE constexpr int first_place() {
  int found = 0;
  static_cast<void>(((std::same_as<One, All> || (++found, false)) || ...));
  return found;
}

}  // namespace detail
}  // namespace tgraph
