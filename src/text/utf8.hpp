#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

namespace tgraph::detail {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

struct character {
  enum class status { whole, unfinished, invalid };

  status state;
  std::size_t size;  ///< Unless whole, the longest run of bytes that could have begun a character, or else 1.
  char32_t code;

  bool is_whole() const { return state == status::whole; }
};

/// Reads the start of a text that is not empty. Overlong forms and surrogates are invalid.
inline character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {character::status::whole, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {character::status::invalid, 1, 0};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == text.size()) return {character::status::unfinished, i, 0};
    const auto next = static_cast<unsigned char>(text[i]);
    if (next < lowest || next > highest) return {character::status::invalid, i, 0};
    code = code << 6 | (next & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {character::status::whole, size, code};
}

inline void append_character(std::string& text, char32_t code) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = following == 0 ? 0 : 0xFF80U >> following;
  text += static_cast<char>(lead | code >> 6 * following);
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

/// How many bytes at the start of `text` are valid UTF-8.
inline std::size_t valid_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const character next = first_character(text.substr(length));
    if (!next.is_whole()) break;
    length += next.size;
  }
  return length;
}

/// Cuts a text into runs of valid UTF-8 and the stray bytes between them, and visits them in order.
void for_each_run(std::string_view text, std::invocable<std::string_view> auto visit_valid,
                  std::invocable<std::string_view> auto visit_stray) {
  while (!text.empty()) {
    const std::size_t valid = valid_length(text);
    const std::string_view run = text.substr(0, valid != 0 ? valid : first_character(text).size);
    valid != 0 ? visit_valid(run) : visit_stray(run);
    text.remove_prefix(run.size());
  }
}

inline std::size_t count_characters(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).size);
  return count;
}

/// The code of the last character, or 0 if there is no whole one.
inline char32_t last_code(std::string_view text) {
  for (std::size_t size = 1; size <= std::min<std::size_t>(4, text.size()); ++size)
    if (const character last = first_character(text.substr(text.size() - size)); last.is_whole() && last.size == size)
      return last.code;
  return 0;
}

/// `replace` appends what stands for each character. Stray bytes pass through.
std::string replace_characters(std::string_view text, std::invocable<char32_t, std::string&> auto replace) {
  std::string output;
  while (!text.empty()) {
    const character next = first_character(text);
    if (next.is_whole()) {
      replace(next.code, output);
    } else {
      output += text.substr(0, next.size);
    }
    text.remove_prefix(next.size);
  }
  return output;
}

/// Unicode's White_Space property.
inline bool is_white_space(char32_t code) {
  return (code >= 9 && code <= 13) || (code >= 0x2000 && code <= 0x200A) ||
         std::u32string_view(U" \x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000").find(code) != std::u32string_view::npos;
}

inline std::string_view trim_start(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) text.remove_prefix(first_character(text).size);
  return text;
}

inline std::string_view trim_end(std::string_view text) {
  for (std::size_t size = 1; size <= std::min<std::size_t>(3, text.size()); ++size) {
    const character last = first_character(text.substr(text.size() - size));
    if (last.size != size || !is_white_space(last.code)) continue;
    text.remove_suffix(size);
    size = 0;
  }
  return text;
}

inline std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace tgraph::detail
