#include "fetching.hpp"

#include <tgraph/hub/hub.hpp>

#include <filesystem>
#include <functional>

#include "commands.hpp"
#include "files.hpp"
#include "progress_bar.hpp"

namespace cli {

void find_model(arguments& given) {
  given.is_on_hub |= given.command == download;
#ifdef TGRAPH_WITH_HUB
  if (given.is_on_hub || tgraph::names_hub_model(given.model)) {
    progress_bar bar("Downloading");
    tgraph::hub_options hub = tgraph::hub_options::from_environment();
    hub.file = given.hub_file;
    hub.progress = std::ref(bar);
    given.model_name = given.model;
    given.model = tgraph::fetch_model(given.model_name, hub);
    return;
  }
#endif
  tgraph::require(!given.is_on_hub, "this program was built without libcurl, so it cannot fetch models");
  if (!given.hub_file.empty()) throw usage_error("--hf-file needs a model on the hub");
  const std::filesystem::path path = std::filesystem::path(given.model).lexically_normal();
  given.model_name = (path.has_filename() ? path : path.parent_path()).filename();
}

void download(const arguments& arguments) { print(arguments.model + '\n'); }

}  // namespace cli
