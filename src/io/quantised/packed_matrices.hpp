#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <cstdint>
#include <functional>
#include <string>

#include "../config.hpp"

namespace tgraph::detail {

/// A matrix of a quantised folder, and how to write it in a format of ours.
struct packed_matrix {
  format_id format;
  std::int64_t columns;
  std::int64_t rows;
  std::int64_t run_rows;  ///< That are written together.
  /// False if a value is not finite, or too large.
  std::function<bool(std::int64_t run, std::uint8_t* to)> write_run;
};

// Each removes from `stored` the tensors whose names start with `stem`, which ends in a dot.
packed_matrix take_fp8_matrix(checkpoint& stored, const std::string& stem, const config& quantisation);
packed_matrix take_integer_matrix(checkpoint& stored, const std::string& stem, const config& quantisation);

}  // namespace tgraph::detail
