#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/runtime/settings.hpp>

#include <string>

namespace tgraph::models {

/// What decoder-only models share. An architecture derives from it, and adds `layer`.
struct decoder {
  static constexpr tensor norm(builder& g, tensor x, const char* gain) {
    return rms_norm(x, g.vector(gain), g.number("attention.layer_norm_rms_epsilon"));
  }

  static constexpr tensor embed(builder& g) { return embedding(g.matrix("token_embd")); }
  static constexpr tensor head(builder& g, tensor x) { return g.matrix("output") * norm(g, x, "output_norm"); }

  /// Fills in what files may leave out.
  static void prepare(checkpoint& file) {
    const stored_tensor* table = file.find_tensor("token_embd.weight");
    if (table != nullptr && file.find_tensor("output.weight") == nullptr) file.tensors["output.weight"] = *table;

    const settings known(file);
    if (!known.has("attention.key_length") && known.has("attention.head_count"))
      file.set(known.full_key("attention.key_length"),
               known.count("embedding_length") / known.count("attention.head_count"));
    if (!known.has("rope.dimension_count") && known.has("attention.key_length"))
      file.set(known.full_key("rope.dimension_count"), known.number("attention.key_length"));
  }
};

}  // namespace tgraph::models
