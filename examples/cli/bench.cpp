#include <algorithm>
#include <random>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"
#include "stopwatch.hpp"

namespace cli {
namespace {

constexpr std::size_t least_runs = 5;
constexpr double least_seconds = 2;

struct test {
  std::string name;
  int tokens;
  int tokens_a_feed;
};

/// A model's sequences, each filled to the same depth once and rewound to it for every run.
class workload {
 public:
  workload(tgraph::model& model, int depth) : model_(&model), depth_(depth), ids_(0, model.info().vocabulary - 1) {
    for (int i = 0; i < model.info().sequences; ++i) {
      sequences_.push_back(model.start());
      if (depth > 0) sequences_.back().feed(random_tokens(depth));
    }
  }

  /// Tokens per second in each run after the warm-up, slowest first.
  std::vector<double> rates(const test& test) {
    time_one_run(test);
    std::vector<double> rates;
    for (double total = 0; rates.size() < least_runs || total < least_seconds;) {
      const double seconds = time_one_run(test);
      rates.push_back(static_cast<double>(test.tokens * sequences_.size()) / seconds);
      total += seconds;
    }
    std::ranges::sort(rates);
    return rates;
  }

 private:
  std::vector<tgraph::token> random_tokens(std::size_t count) {
    std::vector<tgraph::token> tokens(count);
    for (tgraph::token& id : tokens) id = ids_(random_);
    return tokens;
  }

  /// `feed` returns only when the logits are in host memory, so the wall clock sees all the work.
  double time_one_run(const test& test) {
    for (tgraph::sequence& sequence : sequences_) sequence.truncate(depth_);
    const std::vector<tgraph::token> tokens = random_tokens(test.tokens * sequences_.size());
    std::vector<tgraph::input> inputs(sequences_.size());
    const stopwatch timer;
    for (std::span rest(tokens); !rest.empty();) {
      for (std::size_t i = 0; i < inputs.size(); ++i, rest = rest.subspan(test.tokens_a_feed))
        inputs[i] = {&sequences_[i], rest.first(test.tokens_a_feed)};
      model_->feed(inputs, {});
    }
    return timer.seconds();
  }

  tgraph::model* model_;
  int depth_;
  std::mt19937 random_;
  std::uniform_int_distribution<tgraph::token> ids_;
  std::vector<tgraph::sequence> sequences_;
};

double median(std::span<const double> sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string as_json(const arguments& arguments, const tgraph::plan_report& plan, const test& test,
                    std::span<const double> rates) {
  std::ostringstream out;
  out << "{\"test\": " << literal(test.name) << ", \"tok_s\": " << median(rates) << ", \"tok_s_min\": " << rates.front()
      << ", \"tok_s_max\": " << rates.back() << ", \"runs\": " << rates.size() << ", \"tokens\": " << test.tokens
      << ", \"depth\": " << arguments.bench.depth << ", \"sequences\": " << plan.model.sequences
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
  if (arguments.bench.depth > 0) out << " at depth " << arguments.bench.depth;
  if (plan.model.sequences > 1) out << " in " << plan.model.sequences << " sequences";
  out << ": " << fixed(median(rates), 1) << " tok/s (" << rates.size() << " runs, " << fixed(rates.front(), 1) << " to "
      << fixed(rates.back(), 1) << "; " << placement(plan.model) << ", " << mebibytes(plan.memory.total()) << ")\n";
  return out.str();
}

}  // namespace

void bench(const arguments& arguments) {
  const auto& [prompt, generated, depth, json] = arguments.bench;
  const int needed = depth + std::max(prompt, generated);
  tgraph::options options = arguments.options;
  if (options.context == 0) options.context = needed;
  tgraph::require(needed <= options.context, "the depth and the test take ", needed,
                  " tokens, which do not fit the context of ", options.context, "; leave --context out");

  tgraph::model model = load_model(open_file(arguments), options);
  workload work(model, depth);
  for (const test& each : {test{"pp", prompt, prompt}, test{"tg", generated, 1}})
    if (each.tokens > 0) print((json ? as_json : as_text)(arguments, model.plan(), each, work.rates(each)));
}

}  // namespace cli
