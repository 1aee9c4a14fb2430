#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/graph/graph_view.hpp>
#include <tgraph/plan/report.hpp>
#include <tgraph/plan/views.hpp>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

// A model's graphs joined to a file: every size is known and checked, but nothing is on a device yet.
namespace tgraph::detail {

inline constexpr std::size_t absent = ~std::size_t{0};

struct bound_value : operand {
  int activation = none;        ///< For an activation or a view of one, its number.
  int matrix = none;            ///< For a matrix, its place among the model's.
  std::size_t offset = absent;  ///< Bytes into the constants (a vector, number, table or bias) or the caches.
  selection part{};
  angles_view angles{};  ///< Without its pointer.
  cache_view cache{};    ///< Likewise.
  state_size state{};
  int first_row = 0;  ///< See `matrix_view`.
  int expert_stride = 0;
  float scale = 1;
};

inline std::string section_name(const graph_view& graph) {
  constexpr const char* names[] = {"embed", "layer", "hidden", "head", "receive", "send"};
  return graph.kind != nullptr ? concatenate(graph.kind, " layer") : names[graph.section];
}

/// One use of a graph: the embedding, a layer, the hidden states or the head. Rewrites keep ids, so every plan can use
/// the values.
struct bound_section {
  int graph;
  section_kind kind;
  int layer;  ///< Or `none`.
  std::vector<bound_value> values;
};

inline std::string_view stem_of(std::string_view matrix) { return matrix.substr(0, matrix.rfind(".weight")); }
inline std::string bias_name_of(std::string_view matrix) { return concatenate(stem_of(matrix), ".bias"); }
inline std::string scale_name_of(std::string_view matrix) { return concatenate(stem_of(matrix), ".scale"); }

inline bool is_same_matrix(const stored_tensor& a, const stored_tensor& b) {
  return a.bytes.data() == b.bytes.data() && a.extents == b.extents && a.format == b.format;
}

/// Where one cache of one layer is. A state is a ring of one page.
struct cache_extent {
  std::size_t offset;
  std::size_t page_bytes;
  int ring_pages;  ///< See `cache_view`.
};

struct bound_model {
  model_info info;
  std::vector<bound_section> sections;
  std::vector<stored_tensor> matrices;
  std::vector<bool> is_in_file;  ///< For each matrix, false if it was rearranged at load. Empty for a rank.
  std::vector<std::shared_ptr<const void>> storage;  ///< Keeps the matrices' bytes alive.
  /// By their places, matrices that another model has on the device. A back end that uses them in the file gives null.
  std::vector<std::pair<int, std::shared_ptr<const byte>>> borrowed;
  std::vector<byte> constants;
  std::vector<int> activation_sizes;  ///< Floats for each token.
  int head_input = none;
  int hidden = none;
  int logits = none;
  std::vector<int> taps;      ///< In the order of `info.taps`.
  int token_limit = 1 << 30;  ///< The rows of the shortest table that token ids index.
  std::vector<cache_extent> caches;
  std::size_t cache_bytes = 0;
  std::shared_ptr<communicator> peers;  ///< Of a rank that has slices of every layer.

  int pages_each() const { return divide_up(info.context, page_positions); }

  const tap_info* find_tap(int activation) const {
    for (std::size_t i = 0; i < taps.size(); ++i)
      if (taps[i] == activation) return &info.taps[i];
    return nullptr;
  }

  const std::shared_ptr<const byte>* find_borrowed(std::size_t matrix) const {
    for (const auto& [place, copy] : borrowed)
      if (std::cmp_equal(place, matrix)) return &copy;
    return nullptr;
  }

  // Floats for one step.
  std::size_t fed_floats() const { return std::size_t{1} * info.batch * info.fed_size; }
  std::size_t hidden_floats() const { return std::size_t{1} * info.batch * info.hidden_size; }
  std::size_t tap_floats() const { return std::size_t{1} * info.batch * info.tap_size; }
  std::size_t embedding_floats() const { return std::size_t{1} * lesser(info.batch, 256) * info.embedding_size; }

  /// Calls `copy(to, from, bytes)`, with offsets into the caches, for what `backend::copy_cache` has to move.
  void for_each_cache_copy(const int* page_tables, int from, int to, int pages,
                           std::invocable<std::size_t, std::size_t, std::size_t> auto copy) const {
    const int* source = page_tables + std::size_t{1} * from * pages_each();
    const int* target = page_tables + std::size_t{1} * to * pages_each();
    for (const cache_extent& cache : caches) {
      const auto move = [&](int to_page, int from_page, int count) {
        copy(cache.offset + to_page * cache.page_bytes, cache.offset + from_page * cache.page_bytes,
             count * cache.page_bytes);
      };
      if (cache.ring_pages != 0) move(to * cache.ring_pages, from * cache.ring_pages, lesser(pages, cache.ring_pages));
      for (int first = 0, count = 0; cache.ring_pages == 0 && first < pages; first += count) {
        count = 1;
        while (first + count < pages && source[first + count] == source[first] + count &&
               target[first + count] == target[first] + count)
          ++count;
        move(target[first], source[first], count);
      }
    }
  }
};

}  // namespace tgraph::detail
