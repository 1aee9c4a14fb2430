#pragma once

#include <tgraph/base/error.hpp>

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

namespace tgraph::detail {

using file_names = std::set<std::string>;

inline file_names list_files(const std::string& folder, std::string_view extension) {
  file_names names;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (name.ends_with(extension) && !name.starts_with('.')) names.insert(name);  // macOS leaves "._" twins.
  }
  require(!failure, error_kind::bad_file, folder, ": cannot list the folder: ", failure.message());
  return names;
}

}  // namespace tgraph::detail
