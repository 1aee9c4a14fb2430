#pragma once

#include "text.hpp"
#include "unicode.hpp"

#include <concepts>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

// Python's operations on strings. Each keeps the origin of every byte, and takes time linear in its input and output.
namespace tgraph::detail::jinja {

inline constexpr std::size_t not_found = std::string_view::npos;
inline constexpr std::size_t unlimited = std::string_view::npos;

enum class side { left, right, both };
enum class letter_case { lower, upper, capitalized, title };

std::size_t find_first(std::string_view bytes, std::string_view sought, std::size_t from = 0);
std::size_t find_last(std::string_view bytes, std::string_view sought);

/// Takes the given characters, or else white space, from the ends.
text strip(const text& source, side ends = side::both, std::optional<std::string_view> characters = {});

/// Without a separator it cuts at runs of white space. The `most` cuts are counted from the side given.
std::vector<text> split(const text& source, std::optional<std::string_view> separator, std::size_t most, side from);
std::vector<text> split_lines(const text& source, bool keeps_ends);

text replace(const text& source, std::string_view old, const text& replacement, std::size_t most = unlimited);
text repeat(const text& source, std::size_t times);

/// Fills the given side up to `width` characters.
text pad(const text& source, std::size_t width, side ends, const text& fill = text(" "));

text change_case(const text& source, letter_case wanted);
text escape_html(const text& source);

/// Rewrites each character. `spell` gets its code, and returns nothing to keep it as it is.
template <std::invocable<char32_t> Spell> text respell(const text& source, Spell spell) {
  text result;
  for (std::size_t at = 0; at < source.size();) {
    const code_point next = decode_at(source.bytes(), at);
    if (const std::optional<std::string> spelling = spell(next.code)) {
      result.append(*spelling, source.origin_at(at));
    } else {
      result.append(source, at, at + next.size);
    }
    at += next.size;
  }
  return result;
}

}  // namespace tgraph::detail::jinja
