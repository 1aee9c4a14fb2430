#include "unicode.hpp"

#include <utf8proc.h>

#include <algorithm>

namespace tgraph::detail::jinja {
namespace {

constexpr char32_t sharp_s = 0xDF;

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= first && category <= last;
}

bool is_among(char32_t code, std::u32string_view codes) { return codes.find(code) != std::u32string_view::npos; }

}  // namespace

code_point decode_at(std::string_view bytes, std::size_t at) {
  const auto* start = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data() + at);
  if (*start < 0x80) return {*start, 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(start, static_cast<utf8proc_ssize_t>(bytes.size() - at), &code);
  if (size < 0) return {0xFFFD, 1};
  return {static_cast<char32_t>(code), static_cast<std::size_t>(size)};
}

code_point decode_before(std::string_view bytes, std::size_t end) {
  for (std::size_t size = std::min<std::size_t>(4, end); size > 1; --size)
    if (const code_point last = decode_at(bytes, end - size); last.size == size) return last;
  return decode_at(bytes.substr(0, end), end - 1);
}

std::string utf8_of(char32_t code) {
  utf8proc_uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes)};
}

std::size_t count_characters(std::string_view bytes) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < bytes.size(); at += decode_at(bytes, at).size) ++count;
  return count;
}

std::size_t offset_of(std::string_view bytes, std::size_t index) {
  std::size_t at = 0;
  for (; index > 0 && at < bytes.size(); --index) at += decode_at(bytes, at).size;
  return at;
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= 9 && code <= 13) || (code >= 28 && code <= 32);
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_decimal(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }
bool is_digit(char32_t code) { return is_decimal(code) || is_among(code, U"⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉"); }
bool is_numeric(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }
bool is_upper(char32_t code) { return utf8proc_isupper(static_cast<utf8proc_int32_t>(code)) != 0; }
bool is_lower(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL); }
bool is_line_break(char32_t code) { return is_among(code, U"\n\v\f\r\x1C\x1D\x1E\x85\x2028\x2029"); }

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

std::string upper_of(char32_t code) {
  return code == sharp_s ? "SS" : utf8_of(utf8proc_toupper(static_cast<utf8proc_int32_t>(code)));
}

std::string lower_of(char32_t code) {
  return code == U'İ' ? "i\u0307" : utf8_of(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

std::string title_of(char32_t code) {
  return code == sharp_s ? "Ss" : utf8_of(utf8proc_totitle(static_cast<utf8proc_int32_t>(code)));
}

}  // namespace tgraph::detail::jinja
