#include "vocabulary.hpp"

#include "text/utf8.hpp"

#include <utility>

namespace tgraph::detail {
namespace {

/// Latin-1's printable characters stand for themselves, and the other 68 bytes take the codes from 256 on.
struct byte_alphabet {
  std::array<char32_t, 256> code_of{};
  std::array<int, 256 + 68> byte_of{};

  constexpr byte_alphabet() {
    byte_of.fill(-1);
    char32_t spare = 256;
    for (int value = 0; value < 256; ++value) {
      const bool is_printable = (value > ' ' && value <= '~') || (value > 0xA0 && value != 0xAD);
      code_of[value] = is_printable ? value : spare++;
      byte_of[code_of[value]] = value;
    }
  }
};

constexpr byte_alphabet byte_letters;

std::string fallback_spelling(int value) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[value / 16], digits[value % 16], '>'};
}

std::string piece_of(const vocabulary_entry& entry, alphabet letters) {
  using kind = vocabulary_entry::kind;
  if (entry.type == kind::unused) return {};
  if (entry.type == kind::special) return entry.spelling;
  if (letters == alphabet::characters) return replace_all(entry.spelling, space_mark, " ");
  if (letters == alphabet::word_pieces)
    return entry.spelling.starts_with(suffix_mark) ? entry.spelling.substr(suffix_mark.size()) : ' ' + entry.spelling;
  return entry.type == kind::added ? entry.spelling : vocabulary::read_bytes(entry.spelling);
}

}  // namespace

vocabulary::vocabulary(std::vector<vocabulary_entry> entries, alphabet letters)
    : letters_(letters), entries_(std::move(entries)) {
  ids_.reserve(entries_.size());
  pieces_.reserve(entries_.size());
  for (token id = 0; id < size(); ++id) {
    const std::string& spelling = entries_[id].spelling;
    if (!spelling.empty()) ids_.emplace(spelling, id);
    for (std::size_t at = 1; at < spelling.size(); ++at) neighbours_.set(pair_index(spelling[at - 1], spelling[at]));
    pieces_.push_back(piece_of(entries_[id], letters));
  }
  for (int value = 0; value < 256; ++value) {
    const std::string bytes(1, static_cast<char>(value));
    const token id = find_ordinary(letters == alphabet::bytes ? spell_bytes(bytes) : fallback_spelling(value));
    byte_tokens_[value] = id;
    if (id != no_token) pieces_[id] = bytes;
  }
}

std::string vocabulary::spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char value : bytes) append_character(spelling, byte_letters.code_of[static_cast<unsigned char>(value)]);
  return spelling;
}

std::string vocabulary::read_bytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const character next = first_character(rest);
    if (next.code >= byte_letters.byte_of.size() || byte_letters.byte_of[next.code] < 0) return std::string(spelling);
    bytes += static_cast<char>(byte_letters.byte_of[next.code]);
    rest.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace tgraph::detail
