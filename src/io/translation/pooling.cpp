// sentence-transformers lists what follows a model in modules.json. A folder for which that cannot be done can still
// generate, so it is refused only once embeddings are asked for.
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/plan/report.hpp>

#include "../json.hpp"
#include "translation.hpp"

namespace tgraph::detail {
namespace {

void set_obstacle(translation& result, std::string_view what) {
  result.set("pooling_obstacle", concatenate("sentence-transformers' ", in_quotes(what), " is not supported"));
}

void translate_pooling_module(translation& result, const config& own) {
  constexpr std::pair<std::string_view, pooling> modes[] = {{"mean", pooling::mean},
                                                            {"mean_tokens", pooling::mean},
                                                            {"cls", pooling::first},
                                                            {"cls_token", pooling::first},
                                                            {"lasttoken", pooling::last}};
  constexpr std::string_view flag_start = "pooling_mode_";
  std::string mode = own.text("pooling_mode", "");
  for (const std::string& key : own.keys())
    if (key.starts_with(flag_start) && own.flag(key, false))
      mode += (mode.empty() ? "" : " and ") + key.substr(flag_start.size());
  const auto* found = std::ranges::find(modes, mode, &std::pair<std::string_view, pooling>::first);
  if (found == std::end(modes)) return set_obstacle(result, "pooling by " + mode);
  result.set("pooling_type", static_cast<int>(found->second));
}

}  // namespace

void translate_pooling(translation& result, const std::string& folder) {
  const std::string path = folder + "/modules.json";
  if (!path_exists(path) || settings(result.model).has("pooling_type")) return;
  const mapped_file file(path);
  const json_document modules = parse_json(as_text(file.bytes()), path);
  require(modules->is_array(), path, ": it should be a list of modules");
  for (const nlohmann::json& module : *modules) {
    const std::string_view type = json_text(json_member(module, "type"));
    const std::string_view place = json_text(json_member(module, "path"));
    if (type.ends_with(".Pooling")) {
      require(place.find("..") == std::string_view::npos, path, ": the path ", in_quotes(place), " leaves the folder");
      if (const std::string own = concatenate(folder, "/", place, "/config.json"); path_exists(own)) {
        translate_pooling_module(result, config(own));
      } else {
        result.set("pooling_obstacle", concatenate(in_quotes(place), ", which modules.json names, has no config.json"));
      }
    } else if (type.ends_with(".Normalize")) {
      result.set("unit_embeddings", 1);
    } else if (!type.ends_with(".Transformer")) {
      set_obstacle(result, type);
    }
  }
}

}  // namespace tgraph::detail
