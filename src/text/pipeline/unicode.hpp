#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What needs Unicode's tables. Bytes that are not UTF-8 pass through.
namespace tgraph::detail {

std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);
std::string to_nfkc(std::string_view text);
std::string to_nfkd(std::string_view text);

/// Character by character, so a final sigma is not told apart.
std::string to_lower_case(std::string_view text);

/// The bytes in the first grapheme cluster of a text that is not empty.
std::size_t first_grapheme_size(std::string_view text);

/// A letter, a mark, a digit or a connector such as "_".
bool is_word_character(char32_t code);

}  // namespace tgraph::detail
