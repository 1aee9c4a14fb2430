#include "choice.hpp"

#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cctype>
#include <map>

namespace tgraph::detail {
namespace {

using gguf_models = std::map<std::string, std::vector<hub_file>>;  ///< Their shards, by their path without the ending.

std::string in_capitals(std::string_view text) {
  std::string upper(text);
  for (char& each : upper) each = static_cast<char>(std::toupper(static_cast<unsigned char>(each)));
  return upper;
}

constexpr std::string_view shard_ending = "-00001-of-00002.gguf";

bool is_shard(std::string_view path) {
  return path.size() > shard_ending.size() && path.substr(path.size() - 14, 4) == "-of-" &&
         std::ranges::all_of(path.substr(path.size() - 10, 5), [](char digit) { return digit >= '0' && digit <= '9'; });
}

std::string stem_of(std::string_view path) {
  return std::string(path.substr(0, path.size() - (is_shard(path) ? shard_ending : ".gguf").size()));
}

gguf_models list_gguf_models(const std::vector<hub_file>& all) {
  gguf_models models;
  for (const hub_file& each : all) {
    const std::string name = in_capitals(each.path);
    const bool is_beside_model = name.find("MMPROJ") != std::string::npos || name.ends_with("IMATRIX.GGUF");
    if (each.path.ends_with(".gguf") && !is_beside_model) models[stem_of(each.path)].push_back(each);
  }
  return models;
}

/// Q4_K is not Q4_K_M, and F16 is not BF16.
bool has_quantisation(const std::string& stem, std::string_view wanted) {
  const std::string name = '/' + in_capitals(stem) + '/';
  const std::string tag = in_capitals(wanted);
  for (std::size_t at = name.find(tag, 1); at < name.size() - tag.size(); at = name.find(tag, at + 1))
    if (std::isalnum(static_cast<unsigned char>(name[at - 1])) == 0 &&
        std::string_view("/-.").find(name[at + tag.size()]) != std::string_view::npos)
      return true;
  return false;
}

hub_choice whole_model(std::vector<hub_file> shards) {
  std::ranges::sort(shards, {}, &hub_file::path);
  const std::string first = shards[0].path;
  const std::size_t count = is_shard(first) ? std::stoul(first.substr(first.size() - 10, 5)) : 1;
  require(shards.size() == count, first, " is one of ", count, " shards, but there are ", shards.size());
  return {std::move(shards), first};
}

/// What transformers would read, without other forms of the same weights.
std::vector<hub_file> folder_files(const std::vector<hub_file>& all) {
  std::vector<hub_file> files;
  for (const hub_file& each : all) {
    const std::string_view path = each.path;
    const bool is_nested = path.find('/') != std::string_view::npos &&
                           !path.starts_with("additional_chat_templates/") && !path.ends_with("_Pooling/config.json");
    const bool is_weights = path.ends_with(".safetensors") && path.starts_with("model");
    const bool is_setting = path.ends_with("config.json") || path.starts_with("tokenizer") ||
                            path.find("chat_template") != std::string_view::npos || path == "special_tokens_map.json" ||
                            path == "added_tokens.json" || path == "modules.json" ||
                            path == "model.safetensors.index.json";
    if (!is_nested && (is_weights || is_setting)) files.push_back(each);
  }
  const bool has_weights =
      std::ranges::any_of(files, [](const hub_file& each) { return each.path.ends_with(".safetensors"); });
  return has_weights && std::ranges::count(files, "config.json", &hub_file::path) > 0 ? files : std::vector<hub_file>();
}

}  // namespace

hub_choice choose_files(const std::vector<hub_file>& all, std::string_view quantisation, std::string_view file) {
  const bool is_open = quantisation.empty() && file.empty();
  if (std::vector<hub_file> files = folder_files(all); is_open && !files.empty()) return {std::move(files), ""};
  const gguf_models models = list_gguf_models(all);
  require(!models.empty(), "there is no GGUF file", is_open ? ", and no config.json with safetensors" : "");

  const gguf_models::value_type* best = nullptr;
  std::string names;
  for (const auto& model : models) {
    const bool fits = file.empty() ? has_quantisation(model.first, is_open ? "Q4_K_M" : quantisation) ||
                                         (is_open && models.size() == 1)
                                   : std::ranges::count(model.second, file, &hub_file::path) > 0;
    if (fits && (best == nullptr || model.first.size() < best->first.size())) best = &model;  // The plainest name.
    names.append(names.empty() ? "" : ", ").append(model.first);
  }
  require(best != nullptr, "there is no GGUF model of ",
          is_open        ? "Q4_K_M"
          : file.empty() ? quantisation
                         : file,
          "; name the quantisation of one of these after a colon: ", names);
  return whole_model(best->second);
}

}  // namespace tgraph::detail
