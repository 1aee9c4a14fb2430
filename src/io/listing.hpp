#pragma once

#include <tgraph/base/error.hpp>

#include <dirent.h>

#include <cerrno>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

namespace tgraph::detail {

using file_names = std::set<std::string>;

/// Not with `std::filesystem::directory_iterator`, which in libstdc++ 12 ends the program if an allocation fails.
inline file_names list_files(const std::string& folder, std::string_view extension) {
  const auto fail_with = [&](int cause) {
    fail(error_kind::bad_file, folder, ": cannot list the folder: ", std::generic_category().message(cause));
  };
  const std::unique_ptr<DIR, decltype([](DIR* open) { closedir(open); })> entries(opendir(folder.c_str()));
  if (entries == nullptr) fail_with(errno);
  const auto next = [&] {
    errno = 0;  // Only this tells a failure from the end.
    return readdir(entries.get());
  };
  file_names names;
  while (const dirent* entry = next()) {
    const std::string_view name = entry->d_name;
    if (name.ends_with(extension) && !name.starts_with('.')) names.emplace(name);  // macOS leaves "._" twins.
  }
  if (errno != 0) fail_with(errno);
  return names;
}

}  // namespace tgraph::detail
