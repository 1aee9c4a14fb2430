#include "lexer.hpp"

#include "jinja/values/strings.hpp"

#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

namespace tgraph::detail::jinja {
namespace {

constexpr std::size_t longest_word = 256;

bool is_ascii_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// With every line ending as "\n", and without the last.
std::string with_plain_lines(std::string_view source) {
  std::string plain;
  for (; !source.empty(); source.remove_prefix(1))
    if (!source.starts_with("\r\n")) plain += source[0] == '\r' ? '\n' : source[0];
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

class lexer {
 public:
  lexer(std::string_view source, int& line) : source_(with_plain_lines(source)), line_(line) {}

  std::vector<lexeme> read() && {
    while (at_ < source_.size()) {
      const std::size_t tag = next_tag(at_);
      read_data(tag);
      if (tag == source_.size()) break;
      const char type = source_[tag + 1];
      advance(opening_size(tag));
      if (type == '#') {
        skip_comment();
      } else if (type == '%' && skip_word_to_close("raw", false)) {
        read_raw();
      } else {
        read_tag(type == '%');
      }
    }
    emit(lexeme::type::end, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view rest() const { return std::string_view(source_).substr(at_); }
  char peek(std::size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }
  void emit(lexeme::type type, std::string_view spelling) { lexemes_.push_back({type, std::string(spelling), line_}); }

  void advance(std::size_t count) {
    line_ += static_cast<int>(std::ranges::count(rest().substr(0, count), '\n'));
    at_ += count;
  }

  bool skip(std::string_view spelling) { return rest().starts_with(spelling) && (advance(spelling.size()), true); }

  void skip_spaces() {
    while (at_ < source_.size() && is_space(decode_at(source_, at_).code)) advance(decode_at(source_, at_).size);
  }

  std::size_t next_tag(std::size_t from) const {
    for (; (from = source_.find('{', from)) != not_found; ++from)
      if (std::string_view("{%#").find(source_[from + 1]) != not_found) return from;
    return source_.size();
  }

  std::size_t opening_size(std::size_t tag) const { return source_[tag + 2] == '-' || source_[tag + 2] == '+' ? 3 : 2; }

  /// The text up to a tag, less the white space that the tag takes.
  void read_data(std::size_t tag) {
    std::size_t end = tag;
    if (tag < source_.size() && source_[tag + 2] != '+') {
      const bool takes_all = source_[tag + 2] == '-';
      while (end > at_ && is_space(decode_before(source_, end).code) && (takes_all || source_[end - 1] != '\n'))
        end -= decode_before(source_, end).size;
      const bool opens_line = end == 0 || source_[end - 1] == '\n';
      if (!takes_all && (!opens_line || source_[tag + 1] == '{')) end = tag;
    }
    if (end > at_) emit(lexeme::type::data, rest().substr(0, end - at_));
    advance(tag - at_);
  }

  /// Passes the end of a tag, and the white space that it takes.
  bool skip_close(std::string_view closing, bool trims_line) {
    const char sign = peek() == '-' || (peek() == '+' && closing != "}}") ? peek() : '\0';
    if (!rest().substr(sign != '\0' ? 1 : 0).starts_with(closing)) return false;
    advance(sign != '\0' ? 3 : 2);
    if (sign == '-') skip_spaces();
    if (sign == '\0' && trims_line) skip("\n");
    return true;
  }

  bool skip_word_to_close(std::string_view word, bool trims_line) {
    const std::size_t start = at_;
    const int start_line = line_;
    skip_spaces();
    if (skip(word) && (skip_spaces(), skip_close("%}", trims_line))) return true;
    at_ = start;
    line_ = start_line;
    return false;
  }

  void skip_comment() {
    const std::size_t size = rest().find("#}");
    require(size != not_found, "a comment is not closed");
    advance(size > 0 && (peek(size - 1) == '-' || peek(size - 1) == '+') ? size - 1 : size);
    skip_close("#}", true);
  }

  void read_raw() {
    const std::size_t start = at_;
    const int start_line = line_;
    std::size_t tag = 0;
    do {
      tag = source_.find("{%", at_);
      require(tag != not_found, "\"raw\" is not closed");
      at_ = tag + opening_size(tag);
    } while (!skip_word_to_close("endraw", true));
    const std::size_t after = std::exchange(at_, start);
    line_ = start_line;
    read_data(tag);
    advance(after - at_);
  }

  void read_tag(bool is_block) {
    emit(is_block ? lexeme::type::open_block : lexeme::type::open_print, "");
    braces_ = 0;
    while (skip_spaces(), braces_ > 0 || !skip_close(is_block ? "%}" : "}}", is_block)) {
      require(at_ < source_.size(), "a tag is not closed");
      if (peek() == '"' || peek() == '\'') {
        read_string();
      } else if (is_ascii_digit(peek())) {
        read_number();
      } else if (const std::size_t size = name_size(); size > 0) {
        read_word(lexeme::type::name, size);
      } else {
        read_symbol();
      }
    }
    emit(lexeme::type::close_tag, "");
  }

  void read_word(lexeme::type type, std::size_t size) {
    require(size <= longest_word, "a name or a number is longer than the limit of ", longest_word, " bytes");
    emit(type, rest().substr(0, size));
    advance(size);
  }

  std::size_t name_size() const {
    std::size_t end = at_;
    while (end < source_.size()) {
      const code_point next = decode_at(source_, end);
      if (next.code != '_' && !is_letter(next.code) && !is_decimal(next.code)) break;
      end += next.size;
    }
    return end - at_;
  }

  void read_symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="})
      if (rest().starts_with(pair)) return read_word(lexeme::type::symbol, 2);
    require(std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) != not_found, "unexpected ",
            in_quotes(rest().substr(0, 1)));
    braces_ += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
    read_word(lexeme::type::symbol, 1);
  }

  void read_number() {
    if (peek() == '0' && std::string_view("bBoOxX").find(peek(1)) != not_found)
      return read_word(lexeme::type::integer, name_size());
    const auto digits_from = [&](std::size_t size) {
      while (is_ascii_digit(peek(size)) || (peek(size) == '_' && is_ascii_digit(peek(size + 1)))) ++size;
      return size;
    };
    const std::size_t whole = digits_from(0);
    std::size_t size = whole;
    if (source_[at_ - 1] != '.') {  // `pairs.0.1` has two indices.
      if (peek(size) == '.' && is_ascii_digit(peek(size + 1))) size = digits_from(size + 1);
      const std::size_t exponent = size + (peek(size + 1) == '+' || peek(size + 1) == '-' ? 2 : 1);
      if ((peek(size) == 'e' || peek(size) == 'E') && is_ascii_digit(peek(exponent))) size = digits_from(exponent);
    }
    read_word(size == whole ? lexeme::type::integer : lexeme::type::real, size);
  }

  void read_string() {
    const char quote = peek();
    std::string content;
    for (advance(1); peek() != quote;) {
      require(at_ < source_.size(), "a string is not closed");
      if (skip("\\")) {
        content += read_escape();
      } else {
        content += peek();
        advance(1);
      }
    }
    advance(1);
    emit(lexeme::type::string, content);
  }

  /// Python keeps the backslash of an escape that it does not know.
  std::string read_escape() {
    if (skip("\n")) return {};
    if (const std::size_t known = std::string_view("\\'\"abfnrtv").find(peek()); known != not_found)
      return advance(1), std::string(1, "\\'\"\a\b\f\n\r\t\v"[known]);
    require(peek() != 'N', "a character cannot be given by its name");
    const bool is_octal = peek() >= '0' && peek() <= '7';
    const std::size_t size = is_octal ? 3 : skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    if (size == 0) return "\\";

    const std::string_view digits = rest().substr(0, size);
    std::uint32_t code = 0;
    const auto used = static_cast<std::size_t>(
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr - digits.data());
    require((is_octal || used == size) && code <= 0x10FFFF, "the escape ", in_quotes(digits), " is no character");
    advance(used);
    return utf8_of(code);
  }

  std::string source_;
  int& line_;
  std::size_t at_ = 0;
  int braces_ = 0;  ///< While a dict is open, "}}" does not end the tag.
  std::vector<lexeme> lexemes_;
};

}  // namespace

std::vector<lexeme> read_lexemes(std::string_view source, int& line) { return lexer(source, line).read(); }

}  // namespace tgraph::detail::jinja
