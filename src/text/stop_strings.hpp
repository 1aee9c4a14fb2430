#pragma once

#include <tgraph/base/error.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Passes on text up to the first stop string. What may be the start of one is held back until that is known.
class stop_string_filter {
 public:
  static constexpr std::size_t most_strings = 256;
  static constexpr std::size_t most_bytes = 1024;

  explicit stop_string_filter(std::vector<std::string> stops) : stops_(std::move(stops)) {
    require(stops_.size() <= most_strings, "there are ", stops_.size(), " stop strings, but at most ", most_strings,
            " are allowed");
    for (const std::string& stop : stops_) {
      require(!stop.empty() && stop.size() <= most_bytes, "a stop string has ", stop.size(),
              " bytes, but should have from 1 to ", most_bytes);
      require((stop.front() & 0xc0) != 0x80, "a stop string starts inside a UTF-8 character");
    }
  }

  bool has_stopped() const { return has_stopped_; }
  const std::string& found() const { return found_; }

  /// Of the strings that `text` completes, the one that ends first counts, so tokens do not decide it.
  std::string push(std::string_view text) {
    if (has_stopped_) return {};
    held_ += text;
    std::pair<std::size_t, std::size_t> first{std::string::npos, 0};  // Its end and its start.
    for (const std::string& stop : stops_)
      if (const std::size_t start = held_.find(stop); start != std::string::npos)
        first = std::min(first, {start + stop.size(), start});
    has_stopped_ = first.first != std::string::npos;
    if (has_stopped_) found_ = held_.substr(first.second, first.first - first.second);
    std::size_t passed = has_stopped_ ? first.second : 0;
    const auto may_start = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(passed));
    };
    while (!has_stopped_ && passed < held_.size() && std::ranges::none_of(stops_, may_start)) ++passed;
    std::string ready = held_.substr(0, passed);
    held_.erase(0, has_stopped_ ? held_.size() : passed);
    return ready;
  }

  /// What was held back, once the text has ended.
  std::string finish() { return std::exchange(held_, {}); }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
  bool has_stopped_ = false;
};

}  // namespace tgraph::detail
