#pragma once

#include <string>
#include <string_view>

namespace cli {

/// Text that cannot steer a terminal. Carriage returns go. Other control characters, but for tabs and line feeds, are
/// spelled as "\x1b" is, and so are bytes that are not UTF-8.
std::string printable(std::string_view text);

}  // namespace cli
