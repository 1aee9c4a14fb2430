#include "loading.hpp"

#include <tgraph/io/open.hpp>

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "files.hpp"
#include "progress_bar.hpp"
#include "spelling.hpp"

namespace cli {

tgraph::checkpoint open_path(const arguments& arguments, const std::string& path,
                             const std::vector<tgraph::adapter_file>& adapters) {
  std::vector<tgraph::folder_format> folders;
  for (const tgraph::compiled_architecture& each : arguments.architectures)
    folders.insert(folders.end(), each.folder_formats.begin(), each.folder_formats.end());
  progress_bar bar("Converting");
  return tgraph::open_checkpoint(path, {arguments.quantize, std::ref(bar), folders, adapters});
}

tgraph::checkpoint open_file(const arguments& arguments) {
  return open_path(arguments, arguments.model, arguments.adapters);
}

tgraph::model load_model(const arguments& arguments, const tgraph::checkpoint& file, tgraph::options options) {
  tgraph::model model = [&] {
    progress_bar bar("Loading");
    options.progress = [&bar, listener = options.progress](std::size_t done, std::size_t total) {
      bar(done, total);
      if (listener) listener(done, total);
    };
    return tgraph::load(arguments.architectures, file, options);
  }();
  for (const std::string& reason : model.info().fallbacks) note("Note: " + reason + ".\n");
  note_shared_gpus(model.plan());
  return model;
}

void note_shared_gpus(const tgraph::plan_report& plan) {
  std::set<int> gpus;
  std::size_t ranks = 0;
  for (const tgraph::rank_report& rank : plan.ranks)
    if (rank.gpu >= 0) {
      gpus.insert(rank.gpu);
      ++ranks;
    }
  if (gpus.size() < ranks)
    note(counted(ranks, "rank") + " share " + counted(gpus.size(), "GPU") + ", which is slower than fewer ranks.\n");
}

arguments with_logits_for_whole_steps(arguments given) {
  constexpr int usual_rows = 512;  // Their memory is a gigabyte for the largest vocabularies.
  given.options.logit_rows =
      std::clamp(given.options.batch != 0 ? given.options.batch : usual_rows, given.options.logit_rows, 1 << 16);
  return given;
}

tgraph::model load_to_fit(const arguments& arguments, std::size_t needed, std::size_t spare) {
  tgraph::options options = arguments.options;
  tgraph::require(options.context == 0 || needed <= static_cast<std::size_t>(options.context),
                  tgraph::error_kind::context_full, needed, " tokens do not fit the context of ", options.context,
                  "; shorten the input or raise --context");
  const tgraph::checkpoint file = open_file(arguments);
  if (options.context == 0) {
    const std::size_t trained = trained_length(file);
    tgraph::require(needed <= trained, tgraph::error_kind::context_full, needed, " tokens do not fit the context of ",
                    trained, " that the model was trained for; shorten the input");
    options.context = spare == unknown_length ? with_longest_context(arguments, file, static_cast<int>(needed)).context
                                              : static_cast<int>(std::min(needed + spare, trained));
  }
  return load_model(arguments, file, options);
}

std::string placement(const tgraph::model_info& model) { return model.device + ", " + model.lowering; }

}  // namespace cli
