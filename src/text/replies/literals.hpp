#pragma once

#include "reply_cursor.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace tgraph::detail {

/// A JSON string.
std::string json_string(std::string_view text);

/// Reads a value as JSON, Python or Gemma writes it, and gives it as JSON. Numbers keep their digits.
std::optional<std::string> read_literal(reply_cursor& from, int depth = 0);

/// Likewise for the members of an object, or Python's keyword arguments, once the opening bracket has been taken.
std::optional<std::string> read_members(reply_cursor& from, std::string_view assignment, std::string_view bracket,
                                        int depth = 0);

}  // namespace tgraph::detail
