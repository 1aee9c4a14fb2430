#pragma once

#include <tgraph/models/deepseek4.hpp>
#include <tgraph/models/drafters/block_drafter.hpp>
#include <tgraph/models/nextn.hpp>

namespace tgraph::models {

/// DeepSeek-V4's drafter: DFlash with windowed layers of its target's kind. Its logits lack the Markov head's part.
struct deepseek4_drafter : deepseek4 {
  static constexpr const char* layer_kinds[] = {"context", "block"};

  static constexpr tensor embed(builder& g) {
    block_drafter::pass_on_context(g);
    return deepseek4::embed(g);
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    const auto rows = g.cache("rows", "cache_owner");
    if (kind == block_drafter::block_kind)
      return through(g, x, false, [&](tensor h) { return attend(g, h, window_kind, rows, {.looks_ahead = true}); });
    keep_token(g, g.passed_on("context"), rows);
    return x;
  }

  static constexpr const char* gguf_name = "dflash";
  static constexpr std::span<const folder_format> hugging_face{};

  static bool claims(const checkpoint& file) { return settings(file).has("hyper_connection.count"); }

  static void prepare(checkpoint& file, const options& wanted) {
    block_drafter::check(file);
    // The scheduler's own timing stands in for the confidence head.
    std::erase_if(file.tensors, [](const auto& entry) {
      return entry.first.starts_with("markov_") || entry.first.starts_with("conf_proj");
    });
    deepseek4::prepare(file, wanted);
    const settings known(file);
    for (int layer = 0; layer < known.layers(); ++layer)
      require(settings(file, layer).number("layer_kind") == static_cast<int>(window_kind), error_kind::bad_file,
              file.source, ": a drafter's layers cannot have compressors or hashed routing");
    block_drafter::double_layers(file);
  }
};

/// The Markov head. It is fed a row of the block's logits, and adds what the token before makes likely.
template <> struct nextn<deepseek4_drafter> : decoder {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("markov_w1")); }

  static constexpr tensor layer(builder& g, tensor x) {
    return fed_vector(g.number("logits_length")) + g.matrix("markov_w2") * x;
  }

  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }
  static constexpr auto tensor_parallel = deepseek4::tensor_parallel;

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    const settings known(file);
    std::erase_if(file.tensors, [](const auto& entry) { return !entry.first.starts_with("markov_"); });
    const stored_tensor* second = file.find_tensor("markov_w2.weight");
    require(second != nullptr, error_kind::bad_file, file.source, ": the tensor \"markov_w2.weight\" is missing");
    file.set(known.full_key("logits_length"), static_cast<double>(second->rows()));
    file.set(known.full_key("block_count"), 1);
  }
};

}  // namespace tgraph::models
