#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/graph/graph_view.hpp>
#include <tgraph/plan/cache_layout.hpp>
#include <tgraph/plan/matrix_copy.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

// A model's graphs joined to a file: every size is known and checked, but nothing is on a device yet.
namespace tgraph::detail {

inline constexpr std::size_t absent = ~std::size_t{0};

/// Set by a drafter of blocks. Its layers from this one on run only in steps that want logits, as its head does.
inline constexpr const char* first_block_layer_key = "first_block_layer";

struct bound_value : operand {
  int activation = none;        ///< For an activation or a view of one, its number.
  int matrix = none;            ///< For a matrix, its place among the model's.
  std::size_t offset = absent;  ///< Bytes into the constants, for a vector, number, table or bias.
  int adapter = none;           ///< For a matrix that has adapters, their place among the model's.
  int extent = none;            ///< For a cache or a state, its place among the model's.
  int owner = none;             ///< For a cache of an earlier layer, that layer.
  selection part{};
  angles_view angles{};  ///< Without its pointer.
  cache_view cache{};    ///< Likewise.
  rows_view rows{};      ///< Likewise, for a cache of kept rows.
  state_size state{};
  int first_row = 0;  ///< See `matrix_view`.
  int expert_stride = 0;
  float scale = 1;
};

/// The adapters of one matrix.
struct bound_adapter {
  bound_value a;
  bound_value b;  ///< A row for each rank.
  bound_value owners;
  int matrix = none;  ///< Its place.
};

inline std::string section_name(const graph_view& graph) {
  constexpr const char* names[] = {"embed", "layer", "pool", "hidden", "head", "receive", "send", "tap", "adapter"};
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

/// Where a rank that has slices of every layer stands among the others.
struct rank_place {
  int rank = 0;
  int ranks = 1;
  int sharers = 1;         ///< Of its GPU, itself included.
  std::string obstacle{};  ///< Why its reductions cannot be inside the persistent kernel.
};

/// Matrices of one layer and one number of experts, which a GPU leaves in host memory.
struct host_experts {
  int experts;
  std::vector<int> matrices;  ///< Their places.
};

struct bound_model {
  model_info info;
  std::vector<bound_section> sections;
  std::vector<stored_tensor> matrices;
  std::vector<bound_adapter> adapters;
  std::vector<bool> is_in_file;  ///< For each matrix, false if it was rearranged at load. Empty for a rank.
  std::vector<std::shared_ptr<const void>> storage;  ///< Keeps the matrices' bytes alive.
  /// By their places, matrices that another model has on the device. A back end that uses them in the file gives null.
  std::vector<std::pair<int, matrix_copy>> borrowed;
  std::vector<host_experts> in_host;
  int host_expert_layers = 0;  ///< That have any of those.
  int cached_experts = 0;      ///< The most of each that the GPU has copies of.
  tgraph::prefill_type prefill_type = prefill_type::automatic;
  std::vector<byte> constants;
  std::vector<int> activation_sizes;  ///< Floats for each token.
  int head_input = none;
  int hidden = none;
  int logits = none;
  std::vector<int> taps;      ///< In the order of `info.taps`.
  int token_limit = 1 << 30;  ///< The rows of the shortest table that token ids index.
  int fed_size = 0;           ///< From the caller, the rank before, or `look_up`.
  text_lookup look_up;
  int first_block_layer = 1 << 30;
  bool has_device_taps = false;  ///< They are for a drafter, and stay on the device.
  cache_layout cache;
  std::shared_ptr<communicator> peers;  ///< Of a rank that has slices of every layer.
  rank_place place{};

  // Of a rank that has whole layers. What it passes on stays in the devices' memory.
  bool receives() const { return sections.front().kind == receive_section; }
  bool sends() const { return sections.back().kind == send_section; }

  bool has_device_fed() const { return receives() || (info.block_size > 0 && place.ranks == 1); }

  const tap_info* find_tap(int activation) const {
    for (std::size_t i = 0; i < taps.size(); ++i)
      if (taps[i] == activation) return &info.taps[i];
    return nullptr;
  }

  const matrix_copy* find_borrowed(std::size_t matrix) const {
    for (const auto& [place, copy] : borrowed)
      if (std::cmp_equal(place, matrix)) return &copy;
    return nullptr;
  }

  bool is_in_host(int matrix) const {
    return std::ranges::any_of(in_host,
                               [&](const host_experts& each) { return std::ranges::count(each.matrices, matrix) > 0; });
  }

  // Floats for one step.
  std::size_t fed_floats() const { return std::size_t{1} * info.batch * fed_size; }
  std::size_t hidden_floats() const { return std::size_t{1} * info.batch * info.hidden_size; }
  std::size_t tap_floats() const { return std::size_t{1} * info.batch * info.tap_size; }
  std::size_t embedding_floats() const { return std::size_t{1} * lesser(info.batch, 256) * info.embedding_size; }
};

}  // namespace tgraph::detail
