#pragma once

#include "spelling_matcher.hpp"
#include "vocabulary.hpp"

#include <span>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// SentencePiece's Unigram: of all the ways to cut a word into tokens, the one whose scores have the highest sum.
class unigram_model {
 public:
  /// `scores` are those of the first tokens. A run of characters that have no token becomes one `unknown`, or with
  /// `falls_back_on_bytes` the tokens of its bytes.
  unigram_model(const vocabulary& tokens, std::span<const double> scores, token unknown, bool falls_back_on_bytes,
                std::string_view source);

  void encode(std::string_view word, std::vector<token>& output) const;

 private:
  /// The cut, in order. Its matches have no id where there is no token.
  std::vector<spelling_matcher::match> best_cut(std::string_view word) const;
  void encode_unknown(std::string_view text, std::vector<token>& output) const;

  spelling_matcher pieces_;
  std::vector<double> scores_;
  std::vector<token> byte_tokens_;
  token unknown_;
  double unknown_score_ = 0;
};

}  // namespace tgraph::detail
