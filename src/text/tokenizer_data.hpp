#pragma once

#include "chat_settings.hpp"
#include "pipeline/merger.hpp"
#include "pipeline/rewrite.hpp"
#include "pipeline/spelling_matcher.hpp"
#include "pipeline/splitter.hpp"
#include "pipeline/unigram.hpp"
#include "pipeline/vocabulary.hpp"
#include "pipeline/word_piece.hpp"

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tgraph {
struct checkpoint;
}

namespace tgraph::detail {

/// A tokenizer, whichever file it came from. The members from `raw_tokens` to `model` apply in their order.
struct tokenizer_data {
  std::string source;
  vocabulary tokens;

  spelling_matcher raw_tokens;
  std::vector<rewrite> normalizers;
  spelling_matcher normalized_tokens;
  std::vector<std::variant<splitter, rewrite>> word_steps;
  std::variant<merge_rules, word_piece_model, unigram_model> model;

  token start = no_token;
  bool adds_start = false;
  std::vector<token> ends;  ///< What the model expects after a whole text.
  std::vector<token> stops;
  bool opens_with_space = false;  ///< Encoding adds a space, which decoding takes away.
  chat_settings chat;

  /// Ignores repeats and ids outside the vocabulary, which files use to say "none".
  void add_stop(token id);

  /// Makes special the tokens that shape a prompt, which files often mark as merely added.
  /// It needs `start` and `stops`, and must precede the model.
  void protect_markup();

  /// Fills the matchers. It needs `normalizers`.
  void index_added_tokens();
};

tokenizer_data read_gguf_tokenizer(const checkpoint& file);
tokenizer_data read_hugging_face_tokenizer(const std::string& folder);

}  // namespace tgraph::detail
