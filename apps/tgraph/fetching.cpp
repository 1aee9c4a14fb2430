#include "fetching.hpp"

#include <tgraph/hub/hub.hpp>

#include <filesystem>
#include <functional>

#include "commands.hpp"
#include "files.hpp"
#include "progress_bar.hpp"

namespace cli {

namespace {

/// Replaces a name on the hub by its local path, and says whether it was one.
bool fetch([[maybe_unused]] std::string& model, bool is_on_hub, [[maybe_unused]] const std::string& file) {
#ifdef TGRAPH_WITH_HUB
  if (is_on_hub || tgraph::names_hub_model(model)) {
    progress_bar bar("Downloading");
    tgraph::hub_options hub = tgraph::hub_options::from_environment();
    hub.file = file;
    hub.progress = std::ref(bar);
    model = tgraph::fetch_model(model, hub);
    return true;
  }
#endif
  tgraph::require(!is_on_hub, "this program was built without libcurl, so it cannot fetch models");
  return false;
}

}  // namespace

void find_model(arguments& given) {
  given.is_on_hub |= given.command == download;
  given.model_name = given.model;
  if (!fetch(given.model, given.is_on_hub, given.hub_file)) {
    if (!given.hub_file.empty()) throw usage_error("--hf-file needs a model on the hub");
    const std::filesystem::path path = std::filesystem::path(given.model).lexically_normal();
    given.model_name = (path.has_filename() ? path : path.parent_path()).filename();
  }
  if (!given.draft_model.empty()) fetch(given.draft_model, false, "");
}

void download(const arguments& arguments) { print(arguments.model + '\n'); }

}  // namespace cli
