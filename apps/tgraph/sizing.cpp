#include "sizing.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <ranges>

#include <tgraph/formats/settings.hpp>
#include <tgraph/plan/gpu_budget.hpp>

namespace cli {
namespace {

constexpr int usual_context = 4096;
constexpr int least_offloaded_sequences = 4;  // They cost a little speed, and keep clients from waiting for each other.

bool is_on_cuda(const tgraph::model_info& info) { return info.lowering == "persistent" || info.lowering == "kernels"; }

/// Whether nothing more than the flags say has to leave the GPU. `share` is of what the weights leave.
bool fits(const arguments& arguments, const tgraph::checkpoint& file, const tgraph::options& options,
          double share = 1) try {
  if (!options.target.empty() && options.gpu_memory == 0) return true;
  tgraph::options unfitted = options;
  unfitted.gpu_memory = 0;
  if (options.gpu_layers < 0) unfitted.gpu_layers = tgraph::all_layers;
  if (options.host_expert_layers < 0) unfitted.host_expert_layers = 0;
  const tgraph::plan_report plan = tgraph::describe(arguments.architectures, file, unfitted);
  const auto weights = static_cast<double>(plan.memory.weights);
  // CUDA's graphs and other programs need some of the memory too.
  double spare = plan.free_bytes == 0 ? HUGE_VAL : 0.9 * static_cast<double>(plan.free_bytes) - weights - (512 << 20);
  if (plan.model.lowering == "shaders") spare = 2U << 30;  // WebGPU does not say how much is free.
  if (plan.model.device != "cpu")
    spare = std::min(spare, static_cast<double>(tgraph::detail::cuda_budget(options)) - weights);
  return static_cast<double>(plan.memory.total()) - weights <= share * spare;
} catch (const tgraph::error& failure) {
  if (failure.kind() != tgraph::error_kind::out_of_memory) throw;
  return false;  // The experts are too large to pin.
}

/// In steps of the usual context, and at least `least`.
int most_tokens_that(int least, int most, std::predicate<int> auto fit) {
  if (most > least && fit(most)) return most;
  const auto steps = std::views::iota(1, std::max((most - least) / usual_context, 0) + 1);
  const auto end = std::ranges::partition_point(steps, [&](int step) { return fit(least + step * usual_context); });
  return least + static_cast<int>(end - steps.begin()) * usual_context;
}

int longest_useful_context(const tgraph::options& options, const tgraph::checkpoint& file, int least) {
  const std::size_t trained = trained_length(file);
  const std::int64_t longest =
      trained == unknown_length ? least + usual_context : std::min<std::int64_t>(trained, 1 << 20);
  return static_cast<int>(options.cache_tokens != 0 ? std::min(longest, options.cache_tokens) : longest);
}

}  // namespace

std::size_t trained_length(const tgraph::checkpoint& file) {
  constexpr double most = unknown_length;
  const double length = file.number(std::string(file.text("general.architecture")) + ".context_length", most);
  return static_cast<std::size_t>(length >= 1 && length < most ? length : most);
}

tgraph::options with_longest_context(const arguments& arguments, const tgraph::checkpoint& file, int least) {
  tgraph::options options = arguments.options;
  if (options.context != 0) return options;
  const int longest = longest_useful_context(options, file, least);
  options.context = most_tokens_that(std::max(least, std::min(longest, usual_context)), longest, [&](int context) {
    options.context = context;
    return fits(arguments, file, options);
  });
  return options;
}

tgraph::options for_embeddings(const arguments& arguments, const tgraph::checkpoint& file, std::size_t longest,
                               std::size_t texts) {
  constexpr int most_gpu_batch = 16384;  // Encoders are narrow, so it takes many tokens to fill a GPU.
  tgraph::options options = arguments.options;
  options.embeddings = true;
  if (options.context == 0)
    options.context = static_cast<int>(std::min({longest, trained_length(file), std::size_t{1} << 20}));
  options.sequences = static_cast<int>(std::clamp<std::size_t>(texts, 1, 256));
  const tgraph::model_info info = tgraph::describe(arguments.architectures, file, options).model;
  if (options.batch == 0 && info.is_encoder && is_on_cuda(info)) options.batch = most_gpu_batch;
  return options;
}

bool gives_embeddings(const arguments& arguments, const tgraph::checkpoint& file) {
  const tgraph::settings known(file);
  return arguments.options.embeddings || known.has("pooling_type") || known.has("pooling_obstacle") ||
         tgraph::describe(arguments.architectures, file, arguments.options).model.is_encoder;
}

tgraph::options with_room_for_many(const arguments& arguments, const tgraph::checkpoint& file) {
  const tgraph::options& given = arguments.options;
  tgraph::options options = given;
  const auto fits_with = [&](int context, std::int64_t cache_tokens, double share) {
    options.context = context;
    options.cache_tokens = given.cache_tokens != 0 ? given.cache_tokens : cache_tokens;
    return fits(arguments, file, options, share);
  };
  const int longest = given.context != 0 ? given.context : longest_useful_context(given, file, 0);
  const int shortest = given.context != 0 ? given.context : std::min(longest, usual_context);
  options.context = shortest;
  const tgraph::model_info info = tgraph::describe(arguments.architectures, file, options).model;
  const double share = info.device == "cpu" ? 0.5 : 1;  // The host's memory has other uses.

  // A recurrent model has a large state for each sequence.
  options.sequences = arguments.server.sequences != 0 ? arguments.server.sequences : is_on_cuda(info) ? 256 : 8;
  while (arguments.server.sequences == 0 && options.sequences > 1 && !fits_with(shortest, shortest, share / 2))
    options.sequences /= 2;
  if (arguments.server.sequences == 0 && (info.cpu_layers > 0 || info.host_expert_layers > 0))
    options.sequences = std::max(options.sequences, least_offloaded_sequences);

  const int context = most_tokens_that(shortest, longest, [&](int tried) { return fits_with(tried, tried, share); });
  const int whole = static_cast<int>(std::min<std::int64_t>(std::int64_t{context} * options.sequences, 1 << 24));
  fits_with(context, most_tokens_that(context, whole, [&](int tried) { return fits_with(context, tried, share); }),
            share);
  return options;
}

}  // namespace cli
