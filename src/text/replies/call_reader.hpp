#pragma once

#include "reply_cursor.hpp"

#include <tgraph/runtime/request.hpp>
#include <tgraph/text/reply_syntax.hpp>

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

namespace tgraph::detail {

/// What a parser must know of the tools.
class tool_list {
 public:
  explicit tool_list(std::span<const std::string> tools);

  bool has(const std::string& name) const { return types_.contains(name); }

  /// An argument that was written without quotes, as JSON of a type that its schema allows.
  std::string typed(const std::string& name, const std::string& key, std::string_view text) const;

 private:
  std::map<std::string, std::map<std::string, std::set<std::string>>> types_;  ///< By tool and parameter.
};

/// Reads a call's name and arguments, which follow its start marker.
std::optional<tool_call> read_call(reply_cursor& from, const reply_syntax& syntax, const tool_list& tools);

}  // namespace tgraph::detail
