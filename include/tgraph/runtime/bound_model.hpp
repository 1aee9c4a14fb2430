#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/graph/plan.hpp>
#include <tgraph/runtime/report.hpp>
#include <tgraph/runtime/views.hpp>

#include <cstddef>
#include <memory>
#include <vector>

// A model's graphs joined to a file: every size is known and checked, but nothing is on a device yet.
namespace tgraph::detail {

inline constexpr std::size_t absent = ~std::size_t{0};

struct bound_value : operand {
  int buffer = none;            ///< For an activation, the buffer that holds it.
  int matrix = none;            ///< For a matrix, its place among the model's.
  std::size_t offset = absent;  ///< Bytes into the constants (a vector, number, table or bias) or the caches.
  selection part{};
  angles_view angles{};  ///< Without its pointers.
  cache_view cache{};    ///< Likewise.
};

/// One use of a graph: the embedding, a layer or the head. Rewrites keep ids, so every plan can use the values.
struct bound_section {
  int graph;
  std::vector<bound_value> values;
};

struct bound_model {
  model_info info;
  std::vector<bound_section> sections;
  std::vector<stored_tensor> matrices;
  std::vector<std::shared_ptr<const void>> storage;  ///< Keeps the matrices' bytes alive.
  std::vector<byte> constants;
  std::vector<int> buffer_sizes;  ///< Floats for each token.
  int hidden_buffer = none;       ///< What the head reads.
  int logits_buffer = none;
  int token_limit = 1 << 30;   ///< The rows of the shortest table that token ids index.
  int rewind_limit = 1 << 30;  ///< How far back the caches that keep only a window can go.
  std::size_t cache_bytes = 0;

  int pages_each() const { return divide_up(info.context, page_positions); }
};

}  // namespace tgraph::detail
