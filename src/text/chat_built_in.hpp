#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tgraph::detail {

/// A named format, for a model whose own template is missing or wrong.
struct built_in_format {
  std::string_view name;
  std::string_view end_of_turn;
  std::string_view family;      ///< The template that it shares with its relatives.
  std::string_view settings{};  ///< What sets it apart from them.

  std::string source() const;
};

std::span<const built_in_format> built_in_formats();

}  // namespace tgraph::detail
