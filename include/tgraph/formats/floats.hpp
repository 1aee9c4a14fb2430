#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/formats/half.hpp>

#include <concepts>
#include <cstdint>

namespace tgraph::detail::formats {

struct any_float {};

template <format_id Id, std::unsigned_integral Storage> struct floating : any_float {
  static constexpr format_id id = Id;
  static constexpr int block_values = 1;
  static constexpr int block_bytes = sizeof(Storage);
  using storage = Storage;
};

struct f32 : floating<format_id::f32, std::uint32_t> {
  static TGRAPH_HOST_DEVICE float widen(storage bits) { return float_from_bits(bits); }
};

struct f16 : floating<format_id::f16, std::uint16_t> {
  static TGRAPH_HOST_DEVICE float widen(storage bits) { return widen_half(bits); }
};

struct bf16 : floating<format_id::bf16, std::uint16_t> {
  static TGRAPH_HOST_DEVICE float widen(storage bits) { return widen_bfloat(bits); }
};

template <class T>
concept float_format = std::derived_from<T, any_float>;

}  // namespace tgraph::detail::formats
