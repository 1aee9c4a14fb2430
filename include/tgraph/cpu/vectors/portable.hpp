#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/cpu/vectors/instruction_set.hpp>
#include <tgraph/formats/floats.hpp>

#include <utility>

// Vectors of floats as plain loops, which a compiler turns into whatever every processor of the kind has.
namespace tgraph::cpu::detail::portable {

inline constexpr int lanes = 4;

struct floats {
  float lane[lanes];
};

TGRAPH_FOLDED floats in_each_lane(std::invocable<int> auto value) { return {value(0), value(1), value(2), value(3)}; }

inline floats repeat(float value) { return {value, value, value, value}; }
inline floats load(const float* from) { return read_unaligned<floats>(from); }
inline void store(float* to, floats values) { memcpy(to, &values, sizeof values); }

template <formats::float_format Format> floats widen(const byte* from) {
  return in_each_lane(
      [&](int i) { return Format::widen(read_unaligned<typename Format::storage>(from + i * Format::block_bytes)); });
}

inline floats add(floats a, floats b) {
  return in_each_lane([&](int i) { return a.lane[i] + b.lane[i]; });
}
inline floats multiply(floats a, floats b) {
  return in_each_lane([&](int i) { return a.lane[i] * b.lane[i]; });
}
inline floats multiply_add(floats a, floats b, floats c) { return add(multiply(a, b), c); }

/// A NaN among the values stays.
inline floats at_least(float least, floats values) {
  return in_each_lane([&](int i) { return values.lane[i] < least ? least : values.lane[i]; });
}

/// The floats whose exponents are the lowest bits of these.
inline floats as_exponents(floats values) {
  return in_each_lane([&](int i) { return float_from_bits(bits_of(values.lane[i]) << 23); });
}

inline float sum_lanes(floats values) { return values.lane[0] + values.lane[2] + (values.lane[1] + values.lane[3]); }

inline void transpose(floats (&rows)[lanes]) {
  for (int row = 0; row < lanes; ++row)
    for (int column = 0; column < row; ++column) std::swap(rows[row].lane[column], rows[column].lane[row]);
}

}  // namespace tgraph::cpu::detail::portable
