#pragma once

#include <tgraph/models/qwen35.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/views.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace tgraph::models {

/// The multi-token-prediction head of a `Trunk`, as a model of one layer. From a token and the hidden state of
/// the token before, it predicts the next, and gives a hidden state of its own for drafting further.
template <class Trunk> struct nextn : stock_decoder {
  static constexpr bool has_streams = requires { requires Trunk::has_streams; };
  static constexpr auto layer_kinds = [] {
    std::array<const char*, Trunk::prediction_kinds.size()> names{};
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = Trunk::layer_kinds[Trunk::prediction_kinds[i]];
    return names;
  }();

  static constexpr tensor embed(builder& g) {
    const auto token = norm(g, decoder::embed(g), "nextn.enorm");
    const auto previous = fed_vector(g.number("hidden_length"));
    if (!has_streams) return g.matrix("nextn.eh_proj") * concat(token, norm(g, previous, "nextn.hnorm"));
    const auto streams = norm(g, heads(previous, g.number("embedding_length")), "unit_gains") * g.vector("nextn.hnorm");
    const auto pairs = concat(repeat_row(token, g.number("hyper_connection.count")), streams);
    return merge(expert_matmul(g.experts("nextn.eh_proj"), g.vector("same_for_each"), pairs));
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    return Trunk::layer(g, x, Trunk::prediction_kinds[kind]);
  }
  static constexpr tensor hidden(builder& g, tensor x) { return Trunk::hidden(g, x); }
  static constexpr tensor head(builder& g, tensor x) { return Trunk::head(g, x); }
  static constexpr auto tensor_parallel = Trunk::tensor_parallel;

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
    for (const std::string part : {"norm", "down", "up"})
      lift(file, ("nextn.hc_head_" + part).c_str(), ("output_hc_" + part).c_str());
    file.set(known.full_key("attention.recurrent_layers"), 0);
    if constexpr (requires { &Trunk::leave_out_of_prediction; }) Trunk::leave_out_of_prediction(file);
    Trunk::prepare(file, wanted);
    file.look_up = {};

    const auto kind = std::ranges::find(Trunk::prediction_kinds, known.number("layer_kind"));
    require(kind != Trunk::prediction_kinds.end(), error_kind::bad_file, file.source,
            ": the layer of its multi-token-prediction head is of a kind that is not supported");
    file.set(known.full_key("layer_kind"), static_cast<double>(kind - Trunk::prediction_kinds.begin()));
    const int streams = has_streams ? known.count("hyper_connection.count") : 1;
    file.set(known.full_key("hidden_length"), known.number("embedding_length") * streams);
    if (!has_streams) return;
    const int width = known.count("embedding_length", 1 << 24);
    file.add_floats("unit_gains.weight", std::vector<float>(width, 1));
    file.add_floats("same_for_each.weight", std::vector<float>(streams));
    reshape(file, "nextn.hnorm.weight", std::ssize(values_of(file, "nextn.hnorm.weight")) / width);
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
    const int layers = known.layers();
    for (auto& [key, value] : file.metadata)
      if (is_for_each_layer(key, value, layers)) value.numbers = {value.numbers[layer]};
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
