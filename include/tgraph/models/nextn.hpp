#pragma once

#include <tgraph/models/qwen35.hpp>

#include <string>
#include <utility>

namespace tgraph::models {

/// The multi-token-prediction head of a `qwen_hybrid`, as a model of one layer. From a token and the hidden state of
/// the token before, it predicts the next, and gives a hidden state of its own for drafting further.
template <class Trunk> struct nextn : decoder {
  static constexpr tensor embed(builder& g) {
    const auto previous = fed_vector(g.number("embedding_length"));
    return g.matrix("nextn.eh_proj") *
           concat(norm(g, decoder::embed(g), "nextn.enorm"), norm(g, previous, "nextn.hnorm"));
  }

  static constexpr tensor layer(builder& g, tensor x) { return Trunk::layer(g, x, Trunk::attention_kind); }
  static constexpr tensor hidden(builder& g, tensor x) { return Trunk::hidden(g, x); }

  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    const operand drafting{known.full_key("nextn_predict_layers"), {}, known.number("nextn_predict_layers", 0)};
    require(drafting.number != 0, file.source, ": the file has no multi-token-prediction head");
    fill_in_defaults(file);
    keep_only_layer(file, known.layers() - drafting.whole_number(1, known.layers() - 1));

    // Each takes the name that the graph has for it. The trunk's stand in for the last three.
    for (const auto& [own, name] : {std::pair{"nextn.eh_proj", "nextn.eh_proj.weight"},
                                    {"nextn.enorm", "nextn.enorm.weight"},
                                    {"nextn.hnorm", "nextn.hnorm.weight"},
                                    {"nextn.shared_head_norm", "output_norm.weight"},
                                    {"nextn.shared_head_head", "output.weight"},
                                    {"nextn.embed_tokens", "token_embd.weight"}})
      if (const stored_tensor* found = file.find_tensor(name_in_layer(0, own))) file.tensors[name] = *found;
    qwen3moe::prepare(file, wanted);
    Trunk::cut_attention(file, 0);
  }

 private:
  /// Makes it layer 0, with its own entry of each setting that has one for every layer.
  static void keep_only_layer(checkpoint& file, int layer) {
    const settings known(file);
    for (auto& [key, value] : file.metadata)
      if (std::ssize(value.numbers) == known.layers() && !key.ends_with("dimension_sections"))
        value.numbers = {value.numbers[layer]};
    file.set(known.full_key("block_count"), 1);

    const std::string prefix = name_in_layer(layer, "", "");
    for (auto& [name, tensor] : std::exchange(file.tensors, {})) {
      if (name.starts_with(prefix)) file.tensors["blk.0." + name.substr(prefix.size())] = tensor;
      if (!name.starts_with("blk.")) file.tensors[name] = tensor;
    }
  }
};

}  // namespace tgraph::models
