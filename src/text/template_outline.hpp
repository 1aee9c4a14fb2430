#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// A Jinja template without what varies between equal ones: comments, spacing, quoting and error messages.
class template_outline {
 public:
  explicit template_outline(std::string_view source) : rest_(source) {
    while (!rest_.empty()) {
      const std::size_t tag = std::min(rest_.size(), next_tag());
      if (const auto plain = rest_.substr(0, tag); plain.find_first_not_of(" \t\r\n") != std::string_view::npos)
        add_text(std::string(plain));
      rest_.remove_prefix(tag);
      if (rest_.starts_with("{#")) {
        rest_.remove_prefix(std::min(rest_.find("#}", 2), rest_.size() - 2) + 2);
      } else if (!rest_.empty()) {
        read_tag(rest_[1] == '{' ? "}}" : "%}");
      }
    }
  }

  /// Its strings and plain text, in order.
  const std::vector<std::string>& texts() const { return texts_; }

  bool has_text(std::string_view text) const { return std::ranges::find(texts_, text) != texts_.end(); }

  bool mentions(std::string_view part) const {
    return std::ranges::any_of(texts_, [&](const std::string& text) { return contains(text, part); });
  }

  /// Searches the code, which has no white space and each text in single quotes.
  bool has_code(std::string_view part) const { return contains(code_, part); }

  /// The code from the last `part` on, or nothing.
  std::string_view code_from_last(std::string_view part) const {
    return std::string_view(code_).substr(std::min(code_.rfind(part), code_.size()));
  }

 private:
  std::size_t next_tag() const {
    std::size_t at = rest_.find('{');
    while (at != std::string_view::npos && rest_.substr(at + 1, 1).find_first_of("{%#") != 0)
      at = rest_.find('{', at + 1);
    return at;
  }

  char take() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  void read_tag(std::string_view closing) {
    rest_.remove_prefix(2);
    bool raises = false;
    while (!rest_.empty() && !rest_.starts_with(closing)) {
      const char letter = take();
      if (letter == '\'' || letter == '"') {
        std::string text = read_string(letter);
        if (!raises) add_text(std::move(text));
      } else if (!contains(" \t\r\n-", {&letter, 1})) {
        code_ += letter;
        raises = raises || code_.ends_with("raise_exception");
      }
    }
    rest_.remove_prefix(std::min(closing.size(), rest_.size()));
    code_ += ';';
  }

  std::string read_string(char quote) {
    std::string text;
    while (!rest_.empty()) {
      const char letter = take();
      if (letter == quote) break;
      if (letter == '\\' && !rest_.empty()) {
        const char escaped = take();
        text += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped;
      } else if (letter != '\r') {
        text += letter;
      }
    }
    return text;
  }

  void add_text(std::string text) {
    code_.append("'").append(text).append("'");
    texts_.push_back(std::move(text));
  }

  std::string_view rest_;
  std::vector<std::string> texts_;
  std::string code_;
};

}  // namespace tgraph::detail
