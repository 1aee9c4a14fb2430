#pragma once

#include <tgraph/base/error.hpp>

#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <initializer_list>
#include <string>

namespace tgraph::testing {

/// Checks that `action` throws a `tgraph::error` whose message has each of the phrases.
inline void check_error(const std::function<void()>& action, std::initializer_list<const char*> phrases) {
  std::string message = "(no error)";
  try {
    action();
  } catch (const error& failure) {
    message = failure.what();
  }
  for (const char* phrase : phrases) {
    INFO(message << "\nshould say: " << phrase);
    CHECK(message.find(phrase) != std::string::npos);
  }
}

}  // namespace tgraph::testing
