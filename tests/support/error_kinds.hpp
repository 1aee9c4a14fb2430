#pragma once

#include <tgraph/base/error.hpp>

#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <initializer_list>

#include "support/errors.hpp"

namespace tgraph::testing {

/// As `check_error`, and the error must be of this kind.
inline void check_failure(const std::function<void()>& action, error_kind kind,
                          std::initializer_list<const char*> phrases) {
  const auto checking_kind = [&] {
    try {
      action();
    } catch (const error& failure) {
      INFO(failure.what());
      CHECK(failure.kind() == kind);
      throw;
    }
  };
  check_error(checking_kind, phrases);
}

}  // namespace tgraph::testing
