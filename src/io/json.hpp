#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace tgraph::detail {

/// Parses a JSON object within fixed limits on size and nesting. `source` names it in errors.
nlohmann::json parse_json_object(std::string_view text, const std::string& source);

nlohmann::json read_json_object(const std::string& path);

/// A value as JSON text, short and safe enough for a message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace tgraph::detail
