#pragma once

#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tgraph {

/// What went wrong, for programs that recover from some errors and not from others.
enum class error_kind {
  bad_argument,    ///< The call cannot be carried out as it was made.
  bad_file,        ///< A file is missing or damaged, or holds something that tgraph cannot run.
  context_full,    ///< A sequence has no room for more tokens.
  out_of_memory,   ///< The host or the GPU has too little memory.
  device_failure,  ///< The GPU or another rank failed, or cannot be used.
};

/// What the library throws for bad input and failed devices. The message names the cause.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  error(error_kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] error_kind kind() const noexcept { return kind_; }

 private:
  error_kind kind_ = error_kind::bad_argument;
};

namespace detail {

/// Text or a number in a message. Erasing the type here keeps each `fail` call cheap to compile.
class message_part {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  message_part(const char* text) : text_(text) {}
  message_part(std::string_view text) : text_(text) {}
  message_part(const std::string& text) : text_(text) {}
  template <std::integral Integer> message_part(Integer number) : format_("%.0Lf"), number_(number) {}
  template <std::floating_point Real> message_part(Real number) : format_("%Lg"), number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  void append_to(std::string& message) const {
    char digits[32] = "";
    if (format_ != nullptr) static_cast<void>(std::snprintf(digits, sizeof digits, format_, number_));
    message.append(text_).append(digits);
  }

 private:
  std::string_view text_;
  const char* format_ = nullptr;
  long double number_ = 0;
};

[[gnu::cold, gnu::noinline]] inline std::string join(std::initializer_list<message_part> parts) {
  std::string message;
  for (const message_part& part : parts) part.append_to(message);
  return message;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_error(error_kind kind,
                                                               std::initializer_list<message_part> parts) {
  throw error(kind, join(parts));
}

template <class T>
concept printable = std::convertible_to<const T&, message_part>;

template <printable... Part> std::string concatenate(const Part&... parts) { return join({parts...}); }

/// Calls `read`, whose only input is a file. What its checks call a bad argument is then the file's fault.
template <std::invocable Read> decltype(auto) reading_file(Read&& read) {
  try {
    return read();
  } catch (const error& failure) {
    if (failure.kind() != error_kind::bad_argument) throw;
    throw error(error_kind::bad_file, failure.what());
  }
}

}  // namespace detail

/// Throws an `error` whose message is the given text and numbers, joined. Without a kind, it is a bad argument.
template <detail::printable... Part> [[noreturn]] void fail(error_kind kind, const Part&... parts) {
  detail::throw_error(kind, {parts...});
}
template <detail::printable... Part> [[noreturn]] void fail(const Part&... parts) {
  detail::throw_error(error_kind::bad_argument, {parts...});
}

/// Throws as `fail` does unless `condition` holds.
template <detail::printable... Part> void require(bool condition, error_kind kind, const Part&... parts) {
  if (!condition) detail::throw_error(kind, {parts...});
}
template <detail::printable... Part> void require(bool condition, const Part&... parts) {
  if (!condition) detail::throw_error(error_kind::bad_argument, {parts...});
}

}  // namespace tgraph
