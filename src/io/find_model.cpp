#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "listing.hpp"

namespace tgraph::detail {
namespace {

/// False for what downloads keep beside a model: its later shards, its vision tower and its importance matrix.
bool starts_a_model(const std::string& path) {
  const mapped_file file(path);
  const gguf_parser parser(file.bytes(), path);
  const checkpoint& header = parser.settings();
  return shard_label::of(header).index == 0 && header.text("general.architecture", "") != "clip" &&
         header.text("general.type", "") != "imatrix";
}

std::string choose_gguf(const std::string& folder, const file_names& names) {
  std::vector<std::string> models;
  for (const std::string& name : names)
    if (names.size() > 1 && starts_a_model(concatenate(folder, "/", name))) models.push_back(name);
  if (models.size() > 1)
    fail(folder, ": the folder holds ", models.size(), " GGUF models, such as ", in_quotes(models[0]), " and ",
         in_quotes(models[1]), ". Give the path of one.");
  return concatenate(folder, "/", models.empty() ? *names.begin() : models[0]);
}

}  // namespace

std::string find_model(std::string path) {
  if (!is_folder(path)) return path;
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();

  // transformers would apply it to the weights beside it.
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"})
    require(!path_exists(concatenate(path, "/", name)), error_kind::bad_file, path,
            ": the folder holds a LoRA adapter (", name, "). ", use_adapter,
            " If it is merged already, move that file away.");

  // Repositories of GGUF files often have a config.json too.
  if (path_exists(path + "/config.json") && !list_files(path, ".safetensors").empty()) return path;
  const file_names names = list_files(path, ".gguf");
  return names.empty() ? path : reading_file([&] { return choose_gguf(path, names); });
}

}  // namespace tgraph::detail
