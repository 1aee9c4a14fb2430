#pragma once

#include <tgraph/cpu/context.hpp>

#include <cstdint>

namespace tgraph::cpu::detail {

/// A row as signed bytes in groups of 16. Activations keep the sum of a group's values where weights keep its offset.
/// It is padded with zeros to a multiple of 256 values.
struct coded_row {
  std::int8_t* codes;
  float* scales;
  float* offsets;

  static std::size_t bytes(int columns) { return round_up(std::size_t{1} * columns, 256) / 16 * 24; }
  static coded_row at(byte* start, int columns) {
    const std::size_t padded = round_up(columns, 256);
    auto* scales = reinterpret_cast<float*>(start + padded);
    return {reinterpret_cast<std::int8_t*>(start), scales, scales + padded / 16};
  }
};

}  // namespace tgraph::cpu::detail
