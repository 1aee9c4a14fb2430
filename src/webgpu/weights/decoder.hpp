#pragma once

#include <string>
#include <string_view>

#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {

/// Prints `widen_e4m3`, which takes a word of four.
void declare_e4m3(shader& to);

/// Prints the reading of one buffer of a matrix. With the name `w`, its shader gets
///
///     w_tile(expert, row, column_tile)   where that tile starts
///     w(tile, row, vector)               one of a row's vectors, unless they are halves
///     w_scales(tile, row)                for each unit, the scales of its two halves and then their offsets
///     w_values(tile, row, unit)          eight vectors of floats
///
/// Rows count from the start of the whole matrix.
class weight_decoder {
 public:
  weight_decoder(shader& to, std::string_view name, const matrix_piece& piece);

  /// An expression for a unit's `Codes`, as signed bytes. `vectors` is a pattern for a vector of the row, by its
  /// number `$0`.
  std::string codes(std::string_view vectors, std::string_view unit) const;

  const weight_layout& layout() const { return *layout_; }

 private:
  void declare_quantised(shader& to, std::string_view name, const std::string& buffer) const;
  void declare_codes(shader& to) const;
  void declare_scales(shader& to) const;

  const weight_layout* layout_;
  int id_;
};

}  // namespace tgraph::webgpu::detail
