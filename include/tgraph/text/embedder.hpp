#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <span>
#include <string_view>
#include <vector>

namespace tgraph {

/// What an embedder reads at once: a text, or for a reranker a query and a document.
struct encoder_input {
  std::vector<token> tokens;
  int second_start = 1 << 30;  ///< Tokens from here on are of the second text.
};

/// With the tokens that the model expects around a text. Spellings of special tokens stay text.
encoder_input encode_text(const tokenizer& vocabulary, std::string_view text);
encoder_input encode_pair(const tokenizer& vocabulary, std::string_view query, std::string_view document);

/// Scales a vector to length 1, unless it is all zeros.
void make_unit(std::span<float> vector);

/// Gives a vector for each text, or a reranker's score for each pair. Up to `options::sequences` texts share a step.
///
///     tgraph::embedder embedder(tgraph::load(file, {.sequences = 256, .embeddings = true}));
///     const auto vectors = embedder.embed(tgraph::tokenizer(file), texts);
class embedder {
 public:
  /// Throws if the model gives logits.
  explicit embedder(model loaded);

  /// Pooled and scaled as the model's files say. An input that is longer than the context is refused, and never cut.
  std::vector<std::vector<float>> embed(std::span<const encoder_input> inputs);
  std::vector<std::vector<float>> embed(const tokenizer& vocabulary, std::span<const std::string_view> texts);

  /// Each document's score, before any sigmoid. Higher is more relevant.
  std::vector<float> rerank(const tokenizer& vocabulary, std::string_view query,
                            std::span<const std::string_view> documents);

  const model_info& info() const { return model_.info(); }

 private:
  /// Takes as many as fit in the cache, and returns how many.
  std::size_t embed_some(std::span<const encoder_input> inputs, std::span<std::vector<float>> results);

  model model_;
};

}  // namespace tgraph
