#pragma once

#include "choice.hpp"

#include <tgraph/hub/hub.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tgraph::detail {

/// One repository in the cache that Hugging Face's tools share: blobs by their hashes, and for each commit a snapshot
/// of links to them.
class hub_cache {
 public:
  hub_cache(const hub_options& hub, std::string repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  /// Those that have a snapshot: that of the main branch, and then the newest first.
  std::vector<std::string> commits() const;
  std::vector<hub_file> files_of(const std::string& commit) const;

  bool has(const std::string& commit, const hub_file& file) const;

  /// Goes on with what an earlier try left. The blob gets its name only once its hash is right.
  void download(const std::string& commit, const hub_file& file,
                const std::function<void(std::uint64_t done)>& progress) const;

  /// Links the blobs into a snapshot, which becomes that of the main branch.
  void publish(const std::string& commit, const std::vector<hub_file>& files) const;

 private:
  std::filesystem::path blob(const hub_file& file) const { return folder_ / "blobs" / file.hash; }

  const hub_options& hub_;
  std::string repository_;
  std::filesystem::path folder_;
};

}  // namespace tgraph::detail
