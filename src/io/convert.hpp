#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/io/open.hpp>

#include <cstdint>
#include <map>
#include <string>

namespace tgraph::detail {

/// The tensors whose rows are to be reordered so that rope pairs are neighbours, each with its head size.
using paired_heads = std::map<std::string, std::int64_t>;

/// Where row `row` comes from: transformers keeps the two members of a rope pair half a head apart.
constexpr std::int64_t unpaired_row(std::int64_t row, std::int64_t head_size) {
  const std::int64_t within = row % head_size;
  return row - within + within / 2 + within % 2 * (head_size / 2);
}

/// Reorders and quantises matrices in one threaded pass, so that none is copied twice.
void convert_matrices(checkpoint& model, const paired_heads& reorder, const open_options& options);

}  // namespace tgraph::detail
