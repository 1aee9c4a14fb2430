#include "loading.hpp"

#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/gpu_obstacle.hpp>

#include <algorithm>
#include <functional>
#include <limits>
#include <set>

#include "files.hpp"
#include "progress_bar.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

/// A file that gives no sensible length sets no limit here. Judging it is the library's job.
std::size_t trained_length(const tgraph::checkpoint& file) {
  constexpr double most = std::numeric_limits<int>::max();
  const double length = file.number(std::string(file.text("general.architecture")) + ".context_length", most);
  return static_cast<std::size_t>(length >= 1 && length < most ? length : most);
}

}  // namespace

tgraph::checkpoint open_file(const arguments& arguments) {
  progress_bar bar("Converting");
  return tgraph::open_checkpoint(arguments.model, {.quantize = arguments.quantize, .progress = std::ref(bar)});
}

tgraph::model load_model(const tgraph::checkpoint& file, tgraph::options options) {
  note_unused_gpu(options);
  tgraph::model model = [&] {
    progress_bar bar("Loading");
    options.progress = std::ref(bar);
    return tgraph::load(file, options);
  }();
  note_shared_gpus(model.plan());
  return model;
}

void note_unused_gpu(const tgraph::options& options) {
  if (options.device != tgraph::device::automatic || options.lowering != tgraph::lowering::automatic) return;
  if (const std::string obstacle = tgraph::gpu_obstacle(); !obstacle.empty())
    note("Running on the CPU: " + obstacle + '\n');
}

void note_shared_gpus(const tgraph::plan_report& plan) {
  std::set<int> cards;
  for (const tgraph::rank_report& rank : plan.ranks) cards.insert(rank.gpu);
  if (cards.size() < plan.ranks.size() && !cards.contains(-1))
    note(counted(plan.ranks.size(), "rank") + " share " + counted(cards.size(), "GPU") +
         ", which is slower than fewer ranks.\n");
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
    options.context = static_cast<int>(std::min(needed + spare, trained));
  }
  return load_model(file, options);
}

std::string placement(const tgraph::model_info& model) { return model.device + ", " + model.lowering; }

}  // namespace cli
