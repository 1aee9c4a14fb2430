#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Characters as Python sees them.
namespace tgraph::detail::jinja {

struct code_point {
  char32_t code;
  std::size_t size;  ///< In bytes.
};

/// A byte that is not UTF-8 counts as one character, U+FFFD.
code_point decode_at(std::string_view bytes, std::size_t at);

/// The character that ends at `end`.
code_point decode_before(std::string_view bytes, std::size_t end);

std::string utf8_of(char32_t code);

std::size_t count_characters(std::string_view bytes);

/// Where the character of this index starts, or the size if there are too few.
std::size_t offset_of(std::string_view bytes, std::size_t index);

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_printable(char32_t code);
bool is_line_break(char32_t code);

std::string upper_of(char32_t code);
std::string lower_of(char32_t code);
std::string title_of(char32_t code);

}  // namespace tgraph::detail::jinja
