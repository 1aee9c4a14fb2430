#pragma once

#include "vocabulary.hpp"

#include <tgraph/base/error.hpp>

#include <bitset>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tgraph::detail {

/// Finds the spellings of tokens in text, with a trie.
class spelling_matcher {
 public:
  struct match {
    std::size_t begin;
    std::size_t end;
    token id;
  };

  /// It bounds the work at each position of a text.
  static constexpr std::size_t max_spelling = 1024;

  /// Of two tokens with one spelling, the first counts. `source` names the file in errors.
  void add(std::string_view spelling, token id, std::string_view source) {
    require(spelling.size() <= max_spelling, source, ": the token ", id, " has ", spelling.size(),
            " bytes; the limit is ", max_spelling);
    if (spelling.empty()) return;
    first_bytes_.set(static_cast<unsigned char>(spelling[0]));
    std::size_t node = 0;
    for (const char letter : spelling) {
      node = edges_.try_emplace(edge(node, letter), tokens_.size()).first->second;
      if (node == tokens_.size()) tokens_.push_back(no_token);
    }
    if (tokens_[node] == no_token) tokens_[node] = id;
  }

  /// Visits the matches that start at `begin`, the shortest first.
  void for_each_at(std::string_view text, std::size_t begin, std::invocable<match> auto visit) const {
    for (std::size_t end = begin, node = 0; end < text.size();) {
      const auto found = edges_.find(edge(node, text[end++]));
      if (found == edges_.end()) return;
      node = found->second;
      if (tokens_[node] != no_token) visit(match{begin, end, tokens_[node]});
    }
  }

  /// The leftmost and then longest match, at or after `from`, that `accept` allows.
  template <std::predicate<match> Accept>
  std::optional<match> next(std::string_view text, std::size_t from, const Accept& accept) const {
    for (std::size_t begin = from; begin < text.size(); ++begin) {
      if (!first_bytes_[static_cast<unsigned char>(text[begin])]) continue;
      std::optional<match> longest;
      for_each_at(text, begin, [&](match each) {
        if (accept(each)) longest = each;
      });
      if (longest) return longest;
    }
    return std::nullopt;
  }

 private:
  static std::uint64_t edge(std::uint64_t node, char letter) { return node << 8 | static_cast<unsigned char>(letter); }

  std::bitset<256> first_bytes_;
  std::unordered_map<std::uint64_t, std::size_t> edges_;
  std::vector<token> tokens_{no_token};  ///< The token that ends at each node.
};

}  // namespace tgraph::detail
