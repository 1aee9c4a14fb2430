#pragma once

#include <tgraph/base/error.hpp>

#include <cstddef>
#include <cstdint>

// A template comes with a downloaded model, so all that it can use is bounded.
namespace tgraph::detail::jinja {

inline constexpr std::size_t max_source_bytes = 1U << 20;
inline constexpr std::size_t max_string_bytes = 1U << 26;  ///< The output is a string too.
inline constexpr std::size_t max_items = 1U << 20;
inline constexpr std::size_t max_arguments = 4096;
inline constexpr int max_nesting = 200;  ///< Of blocks, of expressions, and of values.
inline constexpr int max_call_depth = 1000;

/// What one rendering has left.
class budget {
 public:
  budget(std::uint64_t steps, std::size_t bytes) : max_steps_(steps), max_bytes_(bytes) {}
  budget(const budget&) = delete;
  budget& operator=(const budget&) = delete;

  void spend(std::uint64_t steps) {
    steps_ += steps;
    if (steps_ > max_steps_) fail("it takes more than the limit of ", max_steps_, " steps");
  }

  /// Pays for looking at each of so many bytes.
  void scan(std::size_t bytes) { spend(1 + bytes / 8); }

  /// Pays for copying or comparing them, which is much faster.
  void copy(std::size_t bytes) { spend(1 + bytes / 256); }

  int depth = 0;  ///< Of the interpreter's own recursion.

 private:
  friend class reservation;
  std::uint64_t steps_ = 0;
  std::uint64_t max_steps_;
  std::size_t bytes_ = 0;
  std::size_t max_bytes_;
};

/// Memory that counts against a budget for as long as this lives.
class reservation {
 public:
  reservation() = default;
  reservation(const reservation&) = delete;
  reservation& operator=(const reservation&) = delete;
  ~reservation() {
    if (owner_ != nullptr) owner_->bytes_ -= bytes_;
  }

  bool empty() const { return owner_ == nullptr; }

  void grow(budget& owner, std::size_t bytes) {
    owner_ = &owner;
    bytes_ += bytes;
    owner.bytes_ += bytes;
    if (owner.bytes_ > owner.max_bytes_) fail("it needs more than the limit of ", owner.max_bytes_, " bytes of memory");
    owner.copy(bytes);
  }

 private:
  budget* owner_ = nullptr;
  std::size_t bytes_ = 0;
};

/// Counts one level of recursion for as long as it lives.
class depth_guard {
 public:
  depth_guard(int& depth, int limit) : depth_(depth) {
    if (depth >= limit) fail("it is nested deeper than the limit of ", limit);
    ++depth;
  }
  depth_guard(const depth_guard&) = delete;
  depth_guard& operator=(const depth_guard&) = delete;
  ~depth_guard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace tgraph::detail::jinja
