#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <string>
#include <utility>

#include "stopwatch.hpp"

namespace cli {

/// A bar on standard error, if that is a terminal and the work is slow. It is erased at the end.
class progress_bar {
 public:
  explicit progress_bar(std::string label) : label_(std::move(label)) {}
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() {
    if (shown_percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  void operator()(std::size_t done, std::size_t total) {
    if (!is_terminal_ || total == 0 || waited_.seconds() < quiet_seconds) return;
    const int percent = static_cast<int>(100 * std::min(done, total) / total);
    if (std::exchange(shown_percent_, percent) == percent) return;
    const int filled = percent * width / 100;
    std::string line = "\r";
    line.append(label_).append(" [").append(filled, '#').append(width - filled, ' ');
    std::fputs(line.append("] ").append(std::to_string(percent)).append("%").c_str(), stderr);
  }

 private:
  static constexpr int width = 40;
  static constexpr double quiet_seconds = 0.3;

  std::string label_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  stopwatch waited_;
  int shown_percent_ = -1;
};

}  // namespace cli
