#pragma once

#include <tgraph/models/qwen35.hpp>

#include <string>
#include <utility>

namespace tgraph::models {

/// The multi-token-prediction head of a `qwen_hybrid`, as a model of one layer. From a token and the hidden state of
/// the token before, it predicts the next, and gives a hidden state of its own for drafting further.
template <class Trunk> struct nextn : stock_decoder {
  static constexpr tensor embed(builder& g) {
    const auto previous = fed_vector(g.number("embedding_length"));
    return g.matrix("nextn.eh_proj") *
           concat(norm(g, decoder::embed(g), "nextn.enorm"), norm(g, previous, "nextn.hnorm"));
  }

  static constexpr tensor layer(builder& g, tensor x) { return Trunk::layer(g, x, Trunk::attention_kind); }
  static constexpr tensor hidden(builder& g, tensor x) { return Trunk::hidden(g, x); }

  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    const int drafting = count_prediction_layers(known);
    require(drafting != 0, file.source, ": the file has no multi-token-prediction head");
    fill_in_defaults(file);
    keep_only_layer(file, known.layers() - drafting);

    for (const char* name : {"nextn.eh_proj", "nextn.enorm", "nextn.hnorm"}) lift(file, name, name);
    // The trunk's stand in for these.
    lift(file, "nextn.shared_head_norm", "output_norm");
    lift(file, "nextn.shared_head_head", "output");
    lift(file, "nextn.embed_tokens", "token_embd");
    file.set(known.full_key("attention.recurrent_layers"), 0);
    Trunk::prepare(file, wanted);
  }

 private:
  /// Gives a weight of layer 0, if there is one, the name that the graph has for it. Its bias and scale go with it.
  static void lift(checkpoint& file, const char* own, const char* name) {
    if (!has_matrix(file, 0, own)) return;
    for (const char* ending : {".weight", ".bias", ".scale"}) {
      const std::string lifted = detail::concatenate(name, ending);
      file.tensors.erase(lifted);
      if (const auto entry = file.tensors.extract(name_in_layer(0, own, ending))) file.tensors[lifted] = entry.mapped();
    }
  }

  /// Makes it layer 0, with its own entry of each setting that has one for every layer.
  static void keep_only_layer(checkpoint& file, int layer) {
    const settings known(file);
    for (auto& [key, value] : file.metadata)
      if (std::ssize(value.numbers) == known.layers() && !key.ends_with("dimension_sections"))
        value.numbers = {value.numbers[layer]};
    file.set(known.full_key("block_count"), 1);
    file.set(known.full_key("nextn_predict_layers"), 0);

    const std::string prefix = name_in_layer(layer, "", "");
    for (auto& [name, tensor] : std::exchange(file.tensors, {})) {
      if (name.starts_with(prefix)) file.tensors["blk.0." + name.substr(prefix.size())] = tensor;
      if (!name.starts_with("blk.")) file.tensors[name] = tensor;
    }
  }
};

}  // namespace tgraph::models
