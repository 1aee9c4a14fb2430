#pragma once

#include "merge_queue.hpp"
#include "vocabulary.hpp"

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tgraph::detail {

/// Which neighbours merge, and which first: by a ranked list of pairs, or by the score of the token that results.
struct merge_rules {
  struct merge {
    float rank;  ///< Lowest first. Exact for up to 2^24 pairs.
    token id;
  };

  static std::uint64_t key(token left, token right) {
    return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
  }

  /// Gives the pair the next rank. `source` names the file in errors.
  void add_pair(const vocabulary& tokens, std::string_view left, std::string_view right, std::string_view source);

  /// The same, for a pair written with a space between its halves.
  void add_pair(const vocabulary& tokens, std::string_view both, std::string_view source);

  std::unordered_map<std::uint64_t, merge> pairs;
  std::vector<float> scores;  ///< One for each token, or none where `pairs` decide.
  int ranks = 0;
  bool prefers_whole_words = false;  ///< A word that is a token is taken without merging.
  token unknown = no_token;
  bool fuses_unknown = true;  ///< A run of characters without tokens becomes one `unknown`.
};

/// Turns words into tokens by merging neighbours. Its buffers serve one word after another.
class merger {
 public:
  merger(const vocabulary& tokens, const merge_rules& rules) : tokens_(tokens), rules_(rules) {}

  void encode(std::string_view word, std::vector<token>& output);

 private:
  struct symbol {
    int begin;
    int end;  ///< Equal to `begin` once it has merged into its left neighbour.
    int previous;
    int next;
    token id;
  };

  void merge(std::string_view stretch, std::vector<token>& output);
  void add_symbols();
  void add_symbol(std::size_t begin, std::size_t size, token id);
  std::optional<merge_rules::merge> find_merge(const symbol& left, const symbol& right) const;
  void propose(int left);
  void emit(std::vector<token>& output);

  const vocabulary& tokens_;
  const merge_rules& rules_;
  std::string_view word_;
  bool follows_unknown_ = false;
  std::vector<symbol> symbols_;
  merge_queue queue_;
};

}  // namespace tgraph::detail
