#include "listing.hpp"

#include "io/ordered_json.hpp"

#include <filesystem>

namespace tgraph::detail {
namespace {

std::string checked_hash(const std::string& hash) {
  require(!hash.starts_with('*'), "the model is gated. It needs HF_TOKEN, of an account that has accepted its terms.");
  const bool is_hash =
      (hash.size() == 40 || hash.size() == 64) && hash.find_first_not_of("0123456789abcdef") == std::string::npos;
  require(is_hash, "the hub's listing has a malformed hash");
  return hash;
}

std::string checked_path(const std::string& text) {
  const std::filesystem::path path(text);
  const bool stays_inside =
      path.is_relative() && path.lexically_normal() == path && !path.empty() && *path.begin() != "..";
  require(stays_inside && text.find('\0') == std::string::npos, "the hub's listing has a file outside the repository");
  return text;
}

auto read_listing(std::string_view text, auto read) try {
  return read(parse_ordered_json(text, "the hub's listing"));
} catch (const nlohmann::ordered_json::exception& failure) {
  fail("the hub's listing is not as expected: ", failure.what());
}

}  // namespace

std::string parse_commit(std::string_view revision) {
  return read_listing(revision, [](const nlohmann::ordered_json& all) { return checked_hash(all.at("sha")); });
}

std::vector<hub_file> parse_files(std::string_view tree) {
  return read_listing(tree, [](const nlohmann::ordered_json& all) {
    std::vector<hub_file> files;
    for (const nlohmann::ordered_json& entry : all) {
      if (entry.at("type") != "file") continue;
      const bool is_large = entry.contains("lfs") && !entry["lfs"].is_null();
      files.push_back({checked_path(entry.at("path")), checked_hash((is_large ? entry["lfs"] : entry).at("oid")),
                       entry.at("size")});
    }
    return files;
  });
}

}  // namespace tgraph::detail
