
#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "serving_workload.hpp"
#include "spelling.hpp"
#include "workload.hpp"

namespace cli {
namespace {

double median(std::span<const double> sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string json_ending(const arguments& arguments, const tgraph::plan_report& plan) {
  std::ostringstream out;
  out << ", \"model\": " << literal(arguments.model) << ", \"device\": " << literal(plan.model.device)
      << ", \"lowering\": " << literal(plan.model.lowering) << ", \"context\": " << plan.model.context
      << ", \"batch\": " << plan.model.batch << ", \"weights_bytes\": " << plan.memory.weights
      << ", \"cache_bytes\": " << plan.memory.cache << ", \"work_space_bytes\": " << plan.memory.work_space << "}\n";
  return out.str();
}

/// The share of a test's chosen experts that the GPU had cached, if it caches any.
std::optional<double> hit_rate(const tgraph::step_counts& before, const tgraph::step_counts& after) {
  const auto hits = static_cast<double>(after.expert_hits - before.expert_hits);
  const double reads = hits + static_cast<double>(after.expert_misses - before.expert_misses);
  return reads > 0 ? std::optional(hits / reads) : std::nullopt;
}

std::string as_json(const arguments& arguments, const tgraph::plan_report& plan, const test& test,
                    std::span<const double> rates, std::optional<double> hits) {
  std::ostringstream out;
  out << "{\"test\": " << literal(test.name) << ", \"tok_s\": " << median(rates) << ", \"tok_s_min\": " << rates.front()
      << ", \"tok_s_max\": " << rates.back() << ", \"runs\": " << rates.size() << ", \"tokens\": " << test.tokens
      << ", \"depth\": " << arguments.bench.depth << ", \"sequences\": " << arguments.options.sequences;
  if (hits) out << ", \"expert_hit_rate\": " << *hits;
  out << json_ending(arguments, plan);
  return out.str();
}

std::string as_text(const arguments& arguments, const tgraph::plan_report& plan, const test& test,
                    std::span<const double> rates, std::optional<double> hits) {
  std::ostringstream out;
  out << test.name << test.tokens;
  if (test.run == &workload::verify) out << " in steps of " << arguments.bench.verified;
  if (arguments.bench.depth > 0) out << " at depth " << arguments.bench.depth;
  if (arguments.options.sequences > 1) out << " in " << arguments.options.sequences << " sequences";
  out << ": " << fixed(median(rates), 1) << " tok/s (" << rates.size() << " runs, " << fixed(rates.front(), 1) << " to "
      << fixed(rates.back(), 1) << "; " << placement(plan.model) << ", " << mebibytes(plan.memory.total());
  if (hits) out << "; " << fixed(100 * *hits, 1) << "% of the experts were cached";
  out << ")\n";
  return out.str();
}

/// In milliseconds: the median, and the 99th percentile. Zeros if there are none.
std::array<double, 2> percentiles(std::span<const double> sorted) {
  if (sorted.empty()) return {};
  return {1e3 * median(sorted), 1e3 * sorted[(99 * sorted.size() - 1) / 100]};
}

void bench_serving(const arguments& arguments) {
  const bench_arguments& bench = arguments.bench;
  tgraph::options options = arguments.options;
  options.sequences = bench.concurrency;
  if (options.context == 0) options.context = bench.prompt + bench.generated;
  tgraph::require(bench.prompt + bench.generated <= options.context, "a request takes ", bench.prompt + bench.generated,
                  " tokens, which do not fit the context of ", options.context, "; leave --context out");
  tgraph::model model = load_model(arguments, open_file(arguments), options);
  const serving_figures figures = serve_requests(model, arguments);
  const auto first = percentiles(figures.first_tokens);
  const auto gaps = percentiles(figures.gaps);

  std::ostringstream out;
  if (bench.json) {
    out << R"({"test": "serve", "tok_s": )" << figures.tokens_per_second << ", \"first_token_ms\": " << first[0]
        << ", \"first_token_p99_ms\": " << first[1] << ", \"between_tokens_ms\": " << gaps[0]
        << ", \"between_tokens_p99_ms\": " << gaps[1] << ", \"requests\": " << bench.requests
        << ", \"concurrency\": " << bench.concurrency << ", \"prompt_tokens\": " << bench.prompt
        << ", \"shared\": " << bench.shared << ", \"tokens\": " << bench.generated
        << json_ending(arguments, model.plan());
  } else {
    out << "serve " << counted(bench.requests, "request") << ", " << bench.concurrency
        << " at a time: " << fixed(figures.tokens_per_second, 1) << " tok/s (first token " << fixed(first[0], 1)
        << " ms, p99 " << fixed(first[1], 1) << "; between tokens " << fixed(gaps[0], 1) << " ms, p99 "
        << fixed(gaps[1], 1) << "; " << placement(model.info()) << ", " << mebibytes(model.plan().memory.total())
        << ")\n";
  }
  print(out.str());
}

}  // namespace

void bench(const arguments& arguments) {
  const auto& [prompt, generated, depth, verified, samples, json, requests, concurrency, shared] = arguments.bench;
  if (requests > 0) return bench_serving(arguments);
  // Generating starts from one more token, and its first pick is not timed.
  const int longest = std::max(prompt, generated + std::max(verified - 1, samples ? 2 : 0));
  tgraph::options options = arguments.options;
  if (options.context == 0) options.context = depth + longest;
  tgraph::require(depth + longest <= options.context, "the depth and the test take ", depth + longest,
                  " tokens, which do not fit the context of ", options.context, "; leave --context out");
  if (options.snapshots == 0 && verified > 0) options.snapshots = verified;
  tgraph::require(verified <= options.snapshots, "--verify ", verified,
                  " needs as many snapshots; leave --snapshots out");

  const tgraph::checkpoint file = open_file(arguments);
  const bool forks = depth > 0 && tgraph::describe(arguments.architectures, file, options).model.rewind_limit < longest;
  options.sequences += forks ? 1 : 0;
  tgraph::model model = load_model(arguments, file, options);
  workload work(model, arguments, forks);
  for (const test& each : {test{"pp", prompt, &workload::read_prompt}, test{"tg", generated, &workload::decode},
                           test{"sample", samples ? generated : 0, &workload::generate},
                           test{"verify", verified > 0 ? generated : 0, &workload::verify}}) {
    if (each.tokens == 0) continue;
    const tgraph::step_counts before = model.counts();
    const std::vector<double> rates = work.rates(each);
    print((json ? as_json : as_text)(arguments, model.plan(), each, rates, hit_rate(before, model.counts())));
  }
}

}  // namespace cli
