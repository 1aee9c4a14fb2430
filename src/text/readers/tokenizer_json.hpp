#pragma once

#include "io/json.hpp"
#include "listed_tokens.hpp"
#include "text/tokenizer_data.hpp"

#include <string>
#include <vector>

namespace tgraph::detail {

/// The tokenizer.json of a Hugging Face folder.
class tokenizer_json {
 public:
  explicit tokenizer_json(std::string path);

  /// The vocabulary, with what the folder's other files add to it, and the stages round the model.
  tokenizer_data read_pipeline(const listed_tokens& others) const;

  /// A step of its own, because no word may turn into a special token, and other files say which those are.
  void read_model(tokenizer_data& data) const;

 private:
  enum class model_type { bpe, word_piece, unigram };

  const nlohmann::json& model() const { return document_->at("model"); }
  model_type type() const;
  alphabet letters(bool is_byte_level) const;
  std::vector<vocabulary_entry> read_entries() const;
  merge_rules read_merges(const vocabulary& tokens) const;
  word_piece_model read_word_pieces(const vocabulary& tokens) const;
  unigram_model read_unigram(const vocabulary& tokens) const;

  std::string path_;
  json_document document_;
};

}  // namespace tgraph::detail
