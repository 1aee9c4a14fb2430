#pragma once

#include <optional>
#include <string>

namespace cli {

/// The user's next message, or nothing at the end. At a terminal it can be edited, recalled and several lines long.
/// The history is not written anywhere.
std::optional<std::string> read_message();

}  // namespace cli
