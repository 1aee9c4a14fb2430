#include "unigram.hpp"

#include "text/utf8.hpp"

#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cstddef>

namespace tgraph::detail {

unigram_model::unigram_model(const vocabulary& tokens, std::span<const double> scores, token unknown,
                             bool falls_back_on_bytes, std::string_view source)
    : scores_(scores.begin(), scores.end()), byte_tokens_(256, no_token), unknown_(unknown) {
  require(tokens.has(unknown), source, ": the Unigram tokenizer has no unknown token");
  double lowest = 0;
  for (auto id = static_cast<token>(scores.size()); id-- > 0;) {  // Of two that are spelled alike, the last counts.
    if (tokens[id].type != vocabulary_entry::kind::ordinary || id == unknown) continue;
    pieces_.add(tokens[id].spelling, id, source);
    lowest = std::min(lowest, scores[id]);
  }
  constexpr double unknown_penalty = 10;
  unknown_score_ = lowest - unknown_penalty;
  for (int value = 0; falls_back_on_bytes && value < 256; ++value)
    byte_tokens_[value] = tokens.of_byte(static_cast<char>(value));
}

void unigram_model::encode(std::string_view word, std::vector<token>& output) const {
  std::size_t done = 0;
  for (const spelling_matcher::match piece : best_cut(word)) {
    if (piece.id == no_token) continue;
    encode_unknown(word.substr(done, piece.begin - done), output);
    output.push_back(piece.id);
    done = piece.end;
  }
  encode_unknown(word.substr(done), output);
}

// Viterbi's algorithm. Among equals, the longest last piece wins.
std::vector<spelling_matcher::match> unigram_model::best_cut(std::string_view word) const {
  struct path {
    double score = 0;
    spelling_matcher::match last{0, 0, no_token};
  };
  std::vector<path> best(word.size() + 1);  // To each position.
  const auto extend = [&](spelling_matcher::match piece) {
    const double score = best[piece.begin].score + (piece.id == no_token ? unknown_score_ : scores_[piece.id]);
    if (path& known = best[piece.end]; known.last.end == 0 || score > known.score) known = {score, piece};
  };
  for (std::size_t begin = 0, next = 0; begin < word.size(); begin = next) {
    next = begin + first_character(word.substr(begin)).size;
    bool has_token = false;
    pieces_.for_each_at(word, begin, [&](spelling_matcher::match piece) {
      has_token |= piece.end == next;
      extend(piece);
    });
    if (!has_token) extend({begin, next, no_token});
  }

  std::vector<spelling_matcher::match> cut;
  for (std::size_t end = word.size(); end > 0; end = cut.back().begin) cut.push_back(best[end].last);
  std::ranges::reverse(cut);
  return cut;
}

void unigram_model::encode_unknown(std::string_view text, std::vector<token>& output) const {
  if (std::ranges::any_of(text, [&](unsigned char byte) { return byte_tokens_[byte] == no_token; }))
    return output.push_back(unknown_);
  for (const unsigned char byte : text) output.push_back(byte_tokens_[byte]);
}

}  // namespace tgraph::detail
