#pragma once

#include "spelling_matcher.hpp"
#include "vocabulary.hpp"

#include <cstddef>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// BERT's way to turn a word into tokens: the longest that fits, again and again.
class word_piece_model {
 public:
  static constexpr std::size_t usual_longest_word = 100;

  /// A word becomes `unknown` if some part of it has no token, or it has more than `longest_word` characters.
  word_piece_model(const vocabulary& tokens, token unknown, std::size_t longest_word, std::string_view source);

  void encode(std::string_view word, std::vector<token>& output) const;

 private:
  bool try_to_encode(std::string_view word, std::vector<token>& output) const;

  spelling_matcher openings_;
  spelling_matcher continuations_;
  token unknown_;
  std::size_t longest_word_;
};

}  // namespace tgraph::detail
