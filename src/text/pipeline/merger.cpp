#include "merger.hpp"

#include "text/utf8.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <limits>
#include <string>

namespace tgraph::detail {

void merge_rules::add_pair(const vocabulary& tokens, std::string_view left, std::string_view right,
                           std::string_view source) {
  const std::string joined = std::string(left).append(right);
  const token first = tokens.find(left);
  const token second = tokens.find(right);
  const token result = tokens.find(joined);
  if (first == no_token || second == no_token || result == no_token)
    fail(source, ": the merge of ", in_quotes(left), " and ", in_quotes(right), " needs a token that is missing");
  const auto rank = static_cast<float>(ranks++);
  if (!tokens.is_special(result)) pairs[key(first, second)] = {rank, result};
}

void merge_rules::add_pair(const vocabulary& tokens, std::string_view both, std::string_view source) {
  const std::size_t space = both.find(' ', 1);
  if (space == std::string_view::npos) fail(source, ": the merge ", in_quotes(both), " is not two tokens and a space");
  add_pair(tokens, both.substr(0, space), both.substr(space + 1), source);
}

void merger::encode(std::string_view word, std::vector<token>& output) {
  if (word.empty()) return;
  require(word.size() <= std::numeric_limits<int>::max(), "cannot tokenize a word of ", word.size(), " bytes");
  if (rules_.prefers_whole_words) {
    const token id = tokens_.letters() == alphabet::bytes ? tokens_.find_ordinary(vocabulary::spell_bytes(word))
                                                          : tokens_.find_ordinary(word);
    if (id != no_token) return output.push_back(id);
  }

  // Some byte-level vocabularies lack bytes. Their own tokenizers skip those in text, but stray ones should show.
  const bool is_lost = rules_.unknown == no_token && !first_character(word).is_whole() &&
                       first_character(word).size == word.size() && tokens_.of_byte(word[0]) == no_token;
  if (is_lost) word = replacement_character;
  follows_unknown_ = false;

  // To SentencePiece a whole text is one word, but it falls apart wherever no token holds both neighbours.
  std::size_t done = 0;
  for (std::size_t at = 0; tokens_.letters() == alphabet::characters;) {
    at += first_character(word.substr(at)).size;
    if (at == word.size()) break;
    if (tokens_.may_join(word[at - 1], word[at])) continue;
    merge(word.substr(done, at - done), output);
    done = at;
  }
  merge(word.substr(done), output);
}

void merger::merge(std::string_view stretch, std::vector<token>& output) {
  word_ = stretch;
  add_symbols();
  if (symbols_.empty()) return;
  queue_.start(symbols_.size());
  symbols_.back().next = -1;
  for (int left = 0; left >= 0; left = symbols_[left].next) propose(left);

  while (!queue_.empty()) {
    const proposal best = queue_.pop();
    symbol& left = symbols_[best.left];
    if (left.begin == left.end || left.next < 0 || symbols_[left.next].end != best.end) continue;

    symbol& right = symbols_[left.next];
    left = {left.begin, right.end, left.previous, right.next, best.result};
    right.end = right.begin;
    if (left.next >= 0) symbols_[left.next].previous = best.left;
    propose(left.previous);
    propose(best.left);
  }
  emit(output);
}

void merger::add_symbols() {
  symbols_.clear();
  for (std::size_t at = 0; at < word_.size();) {
    const std::size_t size = tokens_.letters() == alphabet::bytes ? 1 : first_character(word_.substr(at)).size;
    if (tokens_.letters() == alphabet::characters) {
      add_symbol(at, size, tokens_.find_ordinary(word_.substr(at, size)));
    } else if (tokens_.of_byte(word_[at]) != no_token || rules_.unknown != no_token) {
      add_symbol(at, size, tokens_.of_byte(word_[at]));
    }
    at += size;
  }
}

void merger::add_symbol(std::size_t begin, std::size_t size, token id) {
  const int index = static_cast<int>(symbols_.size());
  symbols_.push_back({static_cast<int>(begin), static_cast<int>(begin + size), index - 1, index + 1, id});
}

std::optional<merge_rules::merge> merger::find_merge(const symbol& left, const symbol& right) const {
  if (rules_.scores.empty()) {
    const auto found = rules_.pairs.find(merge_rules::key(left.id, right.id));
    return found == rules_.pairs.end() ? std::nullopt : std::optional(found->second);
  }
  const token id = tokens_.find_ordinary(word_.substr(left.begin, right.end - left.begin));
  return id == no_token ? std::nullopt : std::optional(merge_rules::merge{-rules_.scores[id], id});
}

void merger::propose(int left) {
  if (left < 0 || symbols_[left].next < 0) return;
  const symbol& right = symbols_[symbols_[left].next];
  if (const auto found = find_merge(symbols_[left], right)) queue_.push({found->rank, found->id, left, right.end});
}

void merger::emit(std::vector<token>& output) {
  for (int index = 0; index >= 0; index = symbols_[index].next) {
    const symbol& each = symbols_[index];
    const std::string_view bytes = word_.substr(each.begin, each.end - each.begin);
    const bool is_unknown =
        each.id == no_token && std::ranges::any_of(bytes, [&](char b) { return tokens_.of_byte(b) == no_token; });
    if (each.id != no_token) {
      output.push_back(each.id);
    } else if (!is_unknown) {
      for (const char value : bytes) output.push_back(tokens_.of_byte(value));
    } else if (rules_.unknown != no_token && !(follows_unknown_ && rules_.fuses_unknown)) {
      output.push_back(rules_.unknown);
    }
    follows_unknown_ = is_unknown;
  }
}

}  // namespace tgraph::detail
