#pragma once

#include <tgraph/formats/half.hpp>

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace tgraph {

/// An IEEE half, with the bits of CUDA's `__half`.
struct float16 {
  std::uint16_t bits;
};

/// The upper half of a float, with the bits of CUDA's `__nv_bfloat16`.
struct bfloat16 {
  std::uint16_t bits;
};

template <class T, class Plain = std::remove_const_t<T>>
concept element = std::same_as<Plain, float> || std::same_as<Plain, float16> || std::same_as<Plain, bfloat16> ||
                  std::same_as<Plain, std::int32_t>;

TGRAPH_HOST_DEVICE float to_float(float value) { return value; }
TGRAPH_HOST_DEVICE float to_float(float16 value) { return detail::widen_half(value.bits); }
TGRAPH_HOST_DEVICE float to_float(bfloat16 value) { return detail::widen_bfloat(value.bits); }
TGRAPH_HOST_DEVICE float to_float(std::int32_t value) { return static_cast<float>(value); }

/// Floats round to nearest. Integers round towards zero and saturate, and a NaN gives 0.
template <element T> TGRAPH_HOST_DEVICE T from_float(float value) {
  if constexpr (std::same_as<T, float16>) {
    return {detail::narrow_to_half(value)};
  } else if constexpr (std::same_as<T, bfloat16>) {
    return {detail::narrow_to_bfloat(value)};
  } else if constexpr (std::same_as<T, std::int32_t>) {
    if (value >= 0x1p31F) return INT32_MAX;
    return value > -0x1p31F ? static_cast<T>(value) : value < 0 ? INT32_MIN : 0;
  } else {
    return value;
  }
}

template <element T> TGRAPH_HOST_DEVICE float rounded_like(T /*any*/, float value) {
  return to_float(from_float<T>(value));
}

}  // namespace tgraph
