// XGrammar's hooks for its messages, which it would otherwise print or begin with a time and a path.
#include "messages.hpp"

#include <stdexcept>
#include <utility>

namespace {
thread_local std::string first_warning;
}

std::string tgraph::detail::take_xgrammar_warning() { return std::exchange(first_warning, {}); }

namespace xgrammar {

// NOLINTBEGIN(readability-identifier-naming)
[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  if (first_warning.empty()) first_warning = message;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace xgrammar
