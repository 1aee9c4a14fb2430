#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

struct hub_file {
  std::string path;
  std::string hash{};  ///< SHA-256 of a large file, and Git's SHA-1 of a small one. It names the blob.
  std::uint64_t size = 0;
};

struct hub_choice {
  std::vector<hub_file> files;
  std::string entry;  ///< The path to open. Empty for a folder.
};

/// The files that make up one model of a repository. `file` or `quantisation` names a GGUF model.
hub_choice choose_files(const std::vector<hub_file>& all, std::string_view quantisation, std::string_view file);

}  // namespace tgraph::detail
