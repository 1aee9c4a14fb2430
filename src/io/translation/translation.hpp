#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/io/folder_format.hpp>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../config.hpp"
#include "../convert.hpp"
#include "../tensor_pool.hpp"

namespace tgraph::detail {

inline constexpr int max_head_size = 65536;

/// The starts of the names of one block's tensors, each with its last dot.
struct block_names {
  std::string folder;
  std::string gguf;
};

struct expert_sizes {
  std::int64_t count = 0;
  std::int64_t width = 0;
  std::int64_t shared_width = 0;
};

struct delta_net_sizes {
  std::int64_t head_size = 0;
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;
  std::int64_t kernel = 0;
};

/// A Hugging Face folder on its way to GGUF's conventions.
struct translation {
  config settings;  ///< Those of the text model.
  const folder_format* architecture;
  checkpoint model{};
  std::optional<config> quantisation{};  ///< Of a folder in FP8, AWQ or GPTQ.
  scattered_matrices scattered{};        ///< Left for `convert_matrices`.

  int blocks = 0;  ///< Of the trunk.
  int width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;  ///< As the config gives it.
  bool tied = false;
  float query_gain = 1;  ///< For the query norm: makes up for an attention scale that GGUF has no key for.
  expert_sizes experts{};
  delta_net_sizes delta_net{};
  std::vector<bool> recurrent{};       ///< For each block, whether its mixer is a delta net.
  std::vector<std::string> ignored{};  ///< The starts of tensors' names.

  template <class Value>
    requires std::convertible_to<Value, double> || std::convertible_to<Value, std::string_view>
  void set(std::string_view key, const Value& value) {
    model.set(concatenate(architecture->gguf_name, ".", key), value);
  }

  void set_list(std::string_view key, std::vector<double> values) {
    model.metadata[concatenate(architecture->gguf_name, ".", key)] = {.numbers = std::move(values), .is_array = true};
  }

  bool is_own_key(std::string_view key) const { return std::ranges::count(architecture->own_keys, key) > 0; }

  /// Adds a vector or a small matrix as F32.
  void add_floats(std::string_view name, std::span<const float> values, std::int64_t rows = 1) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    model.add_tensor(name, format_id::f32, {std::ssize(values) / rows, rows, 1, 1},
                     {bytes, bytes + values.size_bytes()});
  }

  void add_norm(std::string_view name, std::vector<float> values, float gain = 1) {
    for (float& value : values) value = (value + architecture->norm_offset) * gain;
    add_floats(name, values);
  }

  /// Stacks the matrices `start`, a number from 0 on, and `ending`. They must all have this shape.
  void add_stacked(tensor_pool& pool, const std::string& name, std::string_view start, std::string_view ending,
                   std::int64_t count, std::int64_t rows, std::int64_t columns);

  /// Adds the matrices whose rows are columns `first`, `first + step` and so on of those of `from`.
  void add_transposed(const std::string& name, const stored_tensor& from, std::int64_t first = 0,
                      std::int64_t step = 1);

  /// Adds the matrix made of some runs of `run_rows` rows of `from`.
  void add_rows(const std::string& name, const stored_tensor& from, std::int64_t run_rows, const part_order& runs) {
    model.tensors[name] = {from.format, {from.columns(), run_rows * std::ssize(runs), 1, 1}, {}};
    for (const std::int64_t run : runs) scattered[name].row_runs.push_back(from.row(run * run_rows));
  }
};

inline std::vector<float> reordered(std::span<const float> values, const part_order& order) {
  const std::size_t part = values.size() / order.size();
  std::vector<float> result(values.size());
  auto next = result.begin();
  for (const std::int64_t from : order)
    next = std::ranges::copy(values.subspan(static_cast<std::size_t>(from) * part, part), next).out;
  return result;
}

/// Makes neighbours of the two members of each rope pair, which transformers keeps half a head apart.
part_order paired_order(std::int64_t rows, std::int64_t head_size);

/// How GGUF has a matrix of a folder, or a part of one. An empty order leaves the rows or the columns as they are.
struct matrix_mapping {
  std::string folder_name;
  std::string gguf_name;
  std::int64_t rows = 0;  ///< Of the folder's, if they are known.
  std::int64_t run_rows = 1;
  part_order row_runs{};
  part_order column_parts{};
};

/// Those of a delta net, by their names within it, without endings.
std::vector<matrix_mapping> delta_net_matrices(const delta_net_sizes& sizes, delta_net_form form, std::int64_t width);

/// Puts a number in place of a name's first "{}", if it has one.
std::string with_number(std::string_view pattern, int number);

/// Those of every stock architecture. The build writes it from their list.
std::vector<std::span<const folder_format>> stock_folder_formats();

/// Chooses the architecture, and turns a config.json into GGUF's keys.
translation translate_config(const config& file, std::span<const folder_format> own_formats);

/// For each block, whether "layer_types" lists it as `type` and not as full attention. Empty without that key.
std::vector<bool> blocks_of_type(const translation& result, std::string_view type);

/// The n for which just every n-th block has full attention, given those that do not; 0 if there is no such n.
int full_attention_interval(const std::vector<bool>& others);

/// The object that has rope's settings, of the layers without a window if they differ.
config rope_section(const translation& result);

/// Reads how sentence-transformers pools the folder's results, if it says so.
void translate_pooling(translation& result, const std::string& folder);

// Parts of `translate_config`.
void translate_decoder(translation& result);
void translate_rope(translation& result);
void translate_expert_settings(translation& result);
void translate_delta_net_settings(translation& result);

/// Gives the tensors of a folder their GGUF names and conventions. Every one must be accounted for.
void translate_tensors(translation& result, const checkpoint& stored);

// Parts of `translate_tensors`.
void translate_experts(translation& result, tensor_pool& pool, const block_names& block);
void translate_renamed(translation& result, tensor_pool& pool);
void translate_interleaved_experts(translation& result, tensor_pool& pool, const block_names& block);
void translate_delta_net(translation& result, tensor_pool& pool, const block_names& block);

/// Says which blocks are delta nets, once the tensors have shown whether a prediction block follows the trunk.
void set_recurrent_blocks(translation& result);

}  // namespace tgraph::detail
