
#include <algorithm>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"
#include "workload.hpp"

namespace cli {
namespace {

double median(std::span<const double> sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string as_json(const arguments& arguments, const tgraph::plan_report& plan, const test& test,
                    std::span<const double> rates) {
  std::ostringstream out;
  out << "{\"test\": " << literal(test.name) << ", \"tok_s\": " << median(rates) << ", \"tok_s_min\": " << rates.front()
      << ", \"tok_s_max\": " << rates.back() << ", \"runs\": " << rates.size() << ", \"tokens\": " << test.tokens
      << ", \"depth\": " << arguments.bench.depth << ", \"sequences\": " << arguments.options.sequences
      << ", \"model\": " << literal(arguments.model) << ", \"device\": " << literal(plan.model.device)
      << ", \"lowering\": " << literal(plan.model.lowering) << ", \"context\": " << plan.model.context
      << ", \"batch\": " << plan.model.batch << ", \"weights_bytes\": " << plan.memory.weights
      << ", \"cache_bytes\": " << plan.memory.cache << ", \"work_space_bytes\": " << plan.memory.work_space << "}\n";
  return out.str();
}

std::string as_text(const arguments& arguments, const tgraph::plan_report& plan, const test& test,
                    std::span<const double> rates) {
  std::ostringstream out;
  out << test.name << test.tokens;
  if (test.run == &workload::verify) out << " in steps of " << arguments.bench.verified;
  if (arguments.bench.depth > 0) out << " at depth " << arguments.bench.depth;
  if (arguments.options.sequences > 1) out << " in " << arguments.options.sequences << " sequences";
  out << ": " << fixed(median(rates), 1) << " tok/s (" << rates.size() << " runs, " << fixed(rates.front(), 1) << " to "
      << fixed(rates.back(), 1) << "; " << placement(plan.model) << ", " << mebibytes(plan.memory.total()) << ")\n";
  return out.str();
}

}  // namespace

void bench(const arguments& arguments) {
  const auto& [prompt, generated, depth, verified, samples, json] = arguments.bench;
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
                           test{"verify", verified > 0 ? generated : 0, &workload::verify}})
    if (each.tokens > 0) print((json ? as_json : as_text)(arguments, model.plan(), each, work.rates(each)));
}

}  // namespace cli
