#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/hub/hub.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tgraph::detail {

/// The hub gave no answer, or said that it cannot give one now.
class hub_unreachable : public error {
 public:
  explicit hub_unreachable(const std::string& message) : error(error_kind::bad_file, message) {}
};

/// GETs a path of the hub from byte `first` on. `receive` gets each piece with its offset, which starts at 0 if the
/// server sends the whole file after all. `tick` is called at least once a second. Both may throw.
void get_from_hub(const hub_options& hub, const std::string& path, std::uint64_t first,
                  const std::function<void(std::uint64_t offset, std::string_view bytes)>& receive,
                  const std::function<void()>& tick);

/// Keeps its slashes.
std::string escaped_path(std::string_view path);

}  // namespace tgraph::detail
