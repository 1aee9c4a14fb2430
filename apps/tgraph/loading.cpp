#include "loading.hpp"

#include <tgraph/io/open.hpp>

#include <algorithm>
#include <functional>
#include <limits>
#include <ranges>
#include <set>
#include <vector>

#include "files.hpp"
#include "progress_bar.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

constexpr std::size_t unknown_length = std::numeric_limits<int>::max();

/// A file that gives no sensible length sets no limit here. Judging it is the library's job.
std::size_t trained_length(const tgraph::checkpoint& file) {
  constexpr double most = unknown_length;
  const double length = file.number(std::string(file.text("general.architecture")) + ".context_length", most);
  return static_cast<std::size_t>(length >= 1 && length < most ? length : most);
}

}  // namespace

tgraph::checkpoint open_file(const arguments& arguments) {
  std::vector<tgraph::folder_format> folders;
  for (const tgraph::compiled_architecture& each : arguments.architectures)
    folders.insert(folders.end(), each.folder_formats.begin(), each.folder_formats.end());
  progress_bar bar("Converting");
  return tgraph::open_checkpoint(arguments.model, {arguments.quantize, std::ref(bar), folders});
}

tgraph::model load_model(const arguments& arguments, const tgraph::checkpoint& file, tgraph::options options) {
  tgraph::model model = [&] {
    progress_bar bar("Loading");
    options.progress = std::ref(bar);
    return tgraph::load(arguments.architectures, file, options);
  }();
  for (const std::string& reason : model.info().fallbacks) note("Note: " + reason + ".\n");
  note_shared_gpus(model.plan());
  return model;
}

void note_shared_gpus(const tgraph::plan_report& plan) {
  std::set<int> gpus;
  for (const tgraph::rank_report& rank : plan.ranks) gpus.insert(rank.gpu);
  if (gpus.size() < plan.ranks.size() && !gpus.contains(-1))
    note(counted(plan.ranks.size(), "rank") + " share " + counted(gpus.size(), "GPU") +
         ", which is slower than fewer ranks.\n");
}

arguments with_logits_for_whole_steps(arguments given) {
  constexpr int usual_rows = 512;  // Their memory is a gigabyte for the largest vocabularies.
  given.options.logit_rows =
      std::clamp(given.options.batch != 0 ? given.options.batch : usual_rows, given.options.logit_rows, 1 << 16);
  return given;
}

tgraph::options with_longest_context(const arguments& arguments, const tgraph::checkpoint& file, int least) {
  constexpr int usual = 4096;
  constexpr int most = 1 << 20;
  tgraph::options options = arguments.options;
  if (options.context != 0) return options;
  const std::size_t trained = trained_length(file);
  int longest = trained == unknown_length ? least + usual : static_cast<int>(std::min<std::size_t>(trained, most));
  if (options.cache_tokens != 0) longest = static_cast<int>(std::min<std::int64_t>(longest, options.cache_tokens));
  const int shortest = std::max(least, std::min(longest, usual));

  // CUDA's graphs and other programs need some of the memory too.
  const auto fits = [&](int context) {
    options.context = context;
    if (!options.target.empty()) return true;
    const tgraph::plan_report plan = tgraph::describe(arguments.architectures, file, options);
    return plan.free_bytes == 0 || plan.memory.total() + (std::size_t{512} << 20) <= plan.free_bytes / 10 * 9;
  };
  if (longest > shortest && fits(longest)) return options;
  const auto steps = std::views::iota(1, std::max((longest - shortest) / usual, 0) + 1);
  const auto end = std::ranges::partition_point(steps, [&](int step) { return fits(shortest + step * usual); });
  options.context = shortest + static_cast<int>(end - steps.begin()) * usual;
  return options;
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
