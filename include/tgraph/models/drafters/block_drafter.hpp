#pragma once

#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/pass_on.hpp>
#include <tgraph/plan/bound_model.hpp>

#include <algorithm>
#include <string>
#include <utility>

// What the drafters that propose a block of tokens in one step have in common.
namespace tgraph::models::block_drafter {

/// Each layer of the file is two. The first caches what it makes of the target's taps, for each token that the target
/// has kept. The second takes the block, which attends to that cache and to all of itself.
enum { context_kind, block_kind };

constexpr void pass_on_context(builder& g) {
  pass_on("context", decoder::norm(g, g.matrix("fc") * fed_vector(g.number("taps_length")), "enc.output_norm"));
}

/// Refuses the variants that have the same name in GGUF.
inline void check(const checkpoint& file) {
  const settings known(file);
  const bool has_streams = known.has("hyper_connection.count");
  const bool has_markov_head = file.tensors.contains("markov_w1.weight");
  const std::pair<bool, const char*> variants[] = {
      {known.number("hyper_connection.single_pass", 0) != 0, "DeepSeek-4.1's drafter"},
      {has_streams && !has_markov_head, "DeepSeek-4's drafter without a Markov head"},
      {has_markov_head && !has_streams, "DSpark"},
      {known.number("sample_from_anchor", 1) == 0, "DSpark with a bonus anchor"},
      {file.tensors.contains("joint_proj.weight"), "DSpark with a recurrent head"},
      {file.tensors.contains("selector_hidden.weight"), "DFlash2"},
      {file.tensors.contains("d2t"), "DFlash with a reduced vocabulary"},
      {known.number("attention.sliding_window", 0) > 0 && !has_streams, "DFlash with a sliding window"},
      {known.number("attention.causal", 0) != 0, "DFlash with causal blocks"}};
  for (const auto& [is_this, name] : variants)
    require(!is_this, error_kind::bad_file, file.source, ": ", name,
            " is not supported; use a plain DFlash drafter, or another kind of draft");
  require(file.tensors.contains("token_embd.weight"), file.source,
          ": this is a DFlash drafter, which runs only beside its target; give it as --draft-model");
}

inline void double_layers(checkpoint& file) {
  const settings known(file);
  const int layers = known.layers();
  file.metadata.erase(known.full_key("attention.causal"));
  file.set(known.full_key("taps_length"),
           known.number("embedding_length") * static_cast<double>(known.numbers("target_layers").size()));
  for (int layer = 0; layer < layers; ++layer) {
    const std::string start = name_in_layer(layer, "", "");
    for (auto next = file.tensors.lower_bound(start); next != file.tensors.end() && next->first.starts_with(start);
         ++next)
      file.tensors[name_in_layer(layers + layer, "", "") + next->first.substr(start.size())] = next->second;
  }
  for (auto& [key, value] : file.metadata)
    if (is_for_each_layer(key, value, layers)) {
      value.numbers.resize(std::size_t{2} * layers);
      std::copy_n(value.numbers.begin(), layers, value.numbers.begin() + layers);
    }
  file.set(known.full_key("block_count"), 2 * layers);
  file.set(known.full_key(detail::first_block_layer_key), layers);
  set_each_layer(file, "cache_owner", [&](int layer, const settings& /*own*/) { return layer % layers; });
  set_each_layer(file, "layer_kind", [&](int layer, const settings& /*own*/) { return layer / layers; });
}

}  // namespace tgraph::models::block_drafter
