#pragma once

#include <tgraph/formats/supported.hpp>
#include <tgraph/io/folder_format.hpp>
#include <tgraph/models/decoder.hpp>
#include <tgraph/models/packed.hpp>

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph::models {

/// How many of the last layers only predict further tokens.
inline int count_prediction_layers(const settings& known) {
  const char* key = "nextn_predict_layers";
  return known.number(key, 0) == 0 ? 0 : known.count(key, known.layers() - 1);
}

inline void leave_out_prediction_layers(checkpoint& file) {
  const settings known(file);
  const int trunk = known.layers() - count_prediction_layers(known);
  for (int layer = trunk; layer < known.layers(); ++layer) {
    const std::string prefix = name_in_layer(layer, "", "");
    for (auto next = file.tensors.lower_bound(prefix); next != file.tensors.end() && next->first.starts_with(prefix);)
      next++->second.is_optional = true;
  }
  file.set(known.full_key("block_count"), trunk);
}

/// Whether a setting lists a number for each layer. A few lists are of other things, and can be as long by chance.
inline bool is_for_each_layer(std::string_view key, const metadata_value& value, int layers) {
  return value.is_array && std::ssize(value.numbers) >= layers && !key.starts_with("tokenizer.") &&
         !key.ends_with("dimension_sections") && !key.ends_with("_factors") && !key.ends_with("target_layers");
}

/// Gives each layer its own number for a setting: `choose(layer, that layer's settings)`.
void set_each_layer(checkpoint& file, std::string_view key, std::invocable<int, const settings&> auto choose) {
  const settings known(file);
  metadata_value each{.is_array = true};
  for (int layer = 0; layer < known.layers(); ++layer) each.numbers.push_back(choose(layer, settings(file, layer)));
  file.metadata[known.full_key(key)] = std::move(each);
}

/// Takes the window from the layers that the pattern leaves out. The others get the settings that end in "_swa".
inline void place_windows(checkpoint& file) {
  const char* window = "attention.sliding_window";
  const char* pattern = "attention.sliding_window_pattern";  // A flag for each layer, or the period of those without.
  const settings known(file);
  if (!known.has(window)) return;
  if (known.has(pattern)) {
    const bool is_list = file.find_metadata(known.full_key(pattern))->is_array;
    set_each_layer(file, window, [&](int layer, const settings& own) {
      const bool is_set = own.number(pattern) != 0;
      const bool has_window = is_list ? is_set : !is_set || (layer + 1) % own.count(pattern) != 0;
      return has_window ? own.number(window) : 0;
    });
  }
  for (const char* key : {"rope.freq_base", "rope.dimension_count", "attention.key_length"})
    if (const std::string local = detail::concatenate(key, "_swa"); known.number(local, 0) != 0)
      set_each_layer(file, key, [&](int /*layer*/, const settings& own) {
        return own.number(window) != 0 ? own.number(local) : own.number(key, 10000);  // Only the base can be absent.
      });
}

/// Moves a tensor of divisors for rope's frequencies among its settings, for sequences of these `lengths`.
inline void move_rope_factors(checkpoint& file, const char* name, std::initializer_list<const char*> lengths) {
  const settings known(file);
  std::vector<float> factors(known.count("rope.dimension_count", 1 << 14) / 2);
  const stored_tensor* found = file.find_tensor(name);
  require(found != nullptr, error_kind::bad_file, file.source, ": the tensor \"", name, "\" is missing");
  require(detail::formats::supported::contains(found->format) && find_format(found->format)->block_values == 1 &&
              found->bytes.size() == factors.size() * find_format(found->format)->block_bytes,
          error_kind::bad_file, file.source, ": the tensor \"", name, "\" should be ", factors.size(), " floats");
  detail::formats::decode_row(found->format, found->bytes.data(), static_cast<int>(factors.size()), factors.data());
  for (const char* length : lengths)
    file.metadata[known.full_key(detail::concatenate("rope.scaling.", length, "_factors"))] = {
        .numbers = {factors.begin(), factors.end()}, .is_array = true};
  file.tensors.erase(name);
}

/// LongRoPE has two sets of factors, between which a step chooses. Llama 3.1 and later have one.
inline void read_rope_factors(checkpoint& file) {
  if (settings(file).text("rope.scaling.type", "") == "longrope" || file.tensors.contains("rope_factors_long.weight")) {
    move_rope_factors(file, "rope_factors_short.weight", {"short"});
    move_rope_factors(file, "rope_factors_long.weight", {"long"});
  } else if (file.tensors.contains("rope_freqs.weight")) {
    move_rope_factors(file, "rope_freqs.weight", {"short", "long"});
  }
}

/// Makes YaRN leave rotated values as long as they were, as Mistral 3 and DeepSeek do, unless the file says otherwise.
inline void cancel_yarn_magnitude(checkpoint& file) {
  const settings known(file);
  if (known.text("rope.scaling.type", "") == "yarn" && !known.has("rope.scaling.attn_factor"))
    set_default(file, "rope.scaling.yarn_attn_factor", 1);
}

/// Names the queries, keys and values in a layer's "attn_qkv", if it has one. A query may come with a gate.
inline void cut_qkv(checkpoint& file, int layer, int query_parts = 1) {
  if (!has_matrix(file, layer, "attn_qkv")) return;
  const settings known(file, layer);
  const std::int64_t size = known.count("attention.key_length");
  const std::int64_t queries = size * known.count("attention.head_count") * query_parts;
  const std::int64_t keys = size * known.count("attention.head_count_kv");
  cut_rows(file, layer, "attn_qkv", {{"attn_q", queries}, {"attn_k", keys}, {"attn_v", keys}});
}

/// What the stock architectures share: each reads the whole of a file, in any of the forms that tools write.
struct stock_decoder : decoder {
  static constexpr bool uses_whole_file = true;

  static constexpr attention_options attention_settings(builder& g) {
    return {.scale = g.number("attention.scale", 0),
            .window = g.number("attention.sliding_window", 0),
            .softcap = g.number("attn_logit_softcapping", 0)};
  }

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    prepare_settings(file);
    for (int layer = 0; layer < settings(file).layers(); ++layer) cut_qkv(file, layer);
  }

  static void prepare_settings(checkpoint& file) {
    fill_in_defaults(file);
    leave_out_prediction_layers(file);
    place_windows(file);
    read_rope_factors(file);
  }
};

}  // namespace tgraph::models
