#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <string>
#include <string_view>

// nlohmann/json allocates where it may not throw: to destroy an array or an object, and to compare with a string.
// Running out of memory there would end the program. So documents are never copied, and text is read by `json_text`.
namespace tgraph::detail {

using json_document = std::shared_ptr<const nlohmann::json>;

/// Parses JSON within fixed limits on size and nesting. `source` names it in errors.
json_document parse_json(std::string_view text, const std::string& source);
json_document parse_json_object(std::string_view text, const std::string& source);
json_document read_json_object(const std::string& path);

/// Null if `object` is not one, or lacks the key.
const nlohmann::json& json_member(const nlohmann::json& object, const char* key);

/// Empty if it is not a string.
std::string_view json_text(const nlohmann::json& value);

/// A value as JSON text, short and safe enough for a message.
std::string json_excerpt(const nlohmann::json& value);

}  // namespace tgraph::detail
