#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

namespace tgraph::detail {

inline constexpr std::string_view white_space = " \t\r\n";

/// Reads the part of an answer that has come so far. A read that fails leaves it where it was.
class reply_cursor {
 public:
  /// Some read reached the end, so more text might have changed its result.
  bool has_run_out = false;

  explicit reply_cursor(std::string_view text) : text_(text) {}

  std::size_t offset() const { return offset_; }
  std::string_view rest() const { return text_.substr(offset_); }
  void advance(std::size_t count) { offset_ += count; }

  bool is_at_end() { return offset_ == text_.size() && (has_run_out = true); }

  void skip_spaces() { offset_ = std::min(text_.find_first_not_of(white_space, offset_), text_.size()); }

  bool take_exactly(std::string_view marker) {
    if (rest().starts_with(marker)) return advance(marker.size()), true;
    has_run_out |= marker.starts_with(rest());
    return false;
  }

  /// Any white space or none may come before it, and wherever it has some itself. What follows it is left.
  bool take(std::string_view marker) {
    const std::size_t start = offset_;
    for (reply_cursor words(marker); words.skip_spaces(), !words.is_at_end();) {
      const std::string_view word = words.rest().substr(0, words.rest().find_first_of(white_space));
      words.advance(word.size());
      skip_spaces();
      if (!take_exactly(word)) return offset_ = start, false;
    }
    return true;
  }

  /// The text before the next `marker`, which is taken too.
  std::optional<std::string_view> take_until(std::string_view marker) {
    const std::string_view all = rest();
    const std::size_t size = all.find(marker);
    if (size == std::string_view::npos) return has_run_out = true, std::nullopt;
    advance(size + marker.size());
    return all.substr(0, size);
  }

  /// Up to the first of some characters, which must come.
  std::optional<std::string_view> take_before_any(std::string_view characters) {
    const std::string_view all = rest();
    const std::size_t size = all.find_first_of(characters);
    if (size == std::string_view::npos) return has_run_out = true, std::nullopt;
    advance(size);
    return all.substr(0, size);
  }

 private:
  std::string_view text_;
  std::size_t offset_ = 0;
};

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

}  // namespace tgraph::detail
