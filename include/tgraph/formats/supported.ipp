#pragma once

#include <tgraph/formats/supported.hpp>

namespace tgraph::detail::formats {

TGRAPH_COMPILED_ONCE void decode_row(format_id format, const byte* row, int columns, float* to) {
  float (*value)(const byte*, int) = nullptr;
  supported::visit(format, [&]<class Format>(Format) { value = value_in_row<Format>; });
  for (int column = 0; column < columns; ++column) to[column] = value(row, column);
}

}  // namespace tgraph::detail::formats
