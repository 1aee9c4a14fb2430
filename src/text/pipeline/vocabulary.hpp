#pragma once

#include <tgraph/base/portability.hpp>

#include <array>
#include <bitset>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tgraph::detail {

inline constexpr token no_token = -1;
inline constexpr std::size_t max_vocabulary = 1U << 22;

/// SentencePiece writes a space as U+2581.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

/// WordPiece writes this before a token that continues a word.
inline constexpr std::string_view suffix_mark = "##";

/// How a vocabulary spells its tokens.
enum class alphabet {
  bytes,        ///< Byte-level BPE: each byte is one printable character.
  characters,   ///< SentencePiece: text as it is, and "<0x0A>" for a byte of a character that has no token.
  word_pieces,  ///< WordPiece: a token opens a word unless it has the `suffix_mark`.
};

struct vocabulary_entry {
  enum class kind {
    unused,
    ordinary,  ///< The model cuts words into these.
    added,     ///< Cut out of the text wherever its spelling stands.
    special,   ///< Like `added`, but only in text that the caller vouches for.
  };

  std::string spelling{};
  kind type = kind::unused;
  bool is_normalized = false;  ///< An added token that is sought after the normalizer has run.
  bool takes_space_before = false;
  bool takes_space_after = false;
  bool is_whole_word = false;  ///< An added token that counts only where no letter or digit touches it.
};

/// Tokens by id and by spelling, and the bytes that each stands for.
class vocabulary {
 public:
  vocabulary() = default;
  vocabulary(std::vector<vocabulary_entry> entries, alphabet letters);

  // The index points into the entries, which a move keeps in place and a copy would not.
  vocabulary(vocabulary&&) = default;
  vocabulary& operator=(vocabulary&&) = default;

  alphabet letters() const { return letters_; }
  int size() const { return static_cast<int>(entries_.size()); }
  bool has(token id) const { return id >= 0 && id < size(); }
  const vocabulary_entry& operator[](token id) const { return entries_[id]; }
  std::string_view piece(token id) const { return has(id) ? pieces_[id] : std::string_view(); }
  bool is_special(token id) const { return has(id) && entries_[id].type == vocabulary_entry::kind::special; }
  void make_special(token id) { entries_[id].type = vocabulary_entry::kind::special; }

  token find(std::string_view spelling) const {
    const auto found = ids_.find(spelling);
    return found == ids_.end() ? no_token : found->second;
  }

  /// Like `find`, but only among the tokens that plain text may turn into.
  token find_ordinary(std::string_view spelling) const {
    const token id = find(spelling);
    return id == no_token || is_special(id) || entries_[id].type == vocabulary_entry::kind::unused ? no_token : id;
  }

  token of_byte(char value) const { return byte_tokens_[static_cast<unsigned char>(value)]; }

  /// Whether these two bytes are neighbours in any token's spelling.
  bool may_join(char left, char right) const { return neighbours_[pair_index(left, right)]; }

  /// Bytes in the byte-level alphabet.
  static std::string spell_bytes(std::string_view bytes);

  /// The reverse. A spelling with a character from outside the alphabet stands for itself.
  static std::string read_bytes(std::string_view spelling);

 private:
  static std::size_t pair_index(unsigned char left, unsigned char right) { return std::size_t{left} * 256 + right; }

  alphabet letters_ = alphabet::bytes;
  std::vector<vocabulary_entry> entries_;
  std::vector<std::string> pieces_;
  std::unordered_map<std::string_view, token> ids_;
  std::array<token, 256> byte_tokens_{};
  std::bitset<65536> neighbours_;
};

}  // namespace tgraph::detail
