#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tgraph::detail {

/// Tokenizers' patterns are written for Oniguruma, and PCRE2 would give some of them another meaning without an error.
/// This rewrites one for PCRE2, or gives nothing if it cannot. `knows` says whether PCRE2 has a property of some name.
std::optional<std::string> translate_oniguruma(std::string_view pattern, bool (*knows)(const std::string& property));

}  // namespace tgraph::detail
