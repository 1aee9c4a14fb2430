#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/io/open.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tgraph::detail {

/// For each of the equal parts of a result, the part of the source that it comes from.
using part_order = std::vector<std::int64_t>;

/// Where the values of a matrix are, when the files do not hold them in one piece and in order.
struct scattered_matrix {
  std::vector<const std::uint8_t*> row_runs;                           ///< The start of each of its equal runs of rows.
  part_order column_order{};                                           ///< Empty if each row is in order.
  std::function<void(std::int64_t row, std::uint8_t* to)> read_row{};  ///< In place of both.
};

/// By the name of a tensor that has its format and extents, but no bytes yet.
using scattered_matrices = std::map<std::string, scattered_matrix>;

/// Gathers and quantises matrices in one threaded pass, so that none is copied twice. One that turns out to lie in
/// order, and keeps its format, is not copied at all.
void convert_matrices(checkpoint& model, const scattered_matrices& scattered, const open_options& options);

}  // namespace tgraph::detail
