#pragma once

#include <string>
#include <string_view>

namespace tgraph::detail {

/// Unicode's Normalization Form C. Bytes that are not UTF-8 pass through.
std::string to_nfc(std::string_view text);

}  // namespace tgraph::detail
