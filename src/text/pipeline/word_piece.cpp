#include "word_piece.hpp"

#include "text/utf8.hpp"

#include <tgraph/base/error.hpp>

namespace tgraph::detail {

word_piece_model::word_piece_model(const vocabulary& tokens, token unknown, std::size_t longest_word,
                                   std::string_view source)
    : unknown_(unknown), longest_word_(longest_word) {
  require(tokens.has(unknown), source, ": the WordPiece tokenizer has no unknown token");
  for (token id = 0; id < tokens.size(); ++id) {
    if (tokens[id].type != vocabulary_entry::kind::ordinary) continue;
    const std::string_view spelling = tokens[id].spelling;
    openings_.add(spelling, id, source);
    if (spelling.starts_with(suffix_mark)) continuations_.add(spelling.substr(suffix_mark.size()), id, source);
  }
}

void word_piece_model::encode(std::string_view word, std::vector<token>& output) const {
  const std::size_t before = output.size();
  if (count_characters(word) <= longest_word_ && try_to_encode(word, output)) return;
  output.resize(before);
  output.push_back(unknown_);
}

bool word_piece_model::try_to_encode(std::string_view word, std::vector<token>& output) const {
  for (std::size_t done = 0; done < word.size();) {
    spelling_matcher::match longest{done, done, no_token};
    (done == 0 ? openings_ : continuations_).for_each_at(word, done, [&](spelling_matcher::match each) {
      longest = each;
    });
    if (longest.id == no_token) return false;
    output.push_back(longest.id);
    done = longest.end;
  }
  return true;
}

}  // namespace tgraph::detail
