#include "workload.hpp"

#include <algorithm>
#include <span>

#include "stopwatch.hpp"

namespace cli {

workload::workload(tgraph::model& model, const arguments& arguments, bool forks)
    : model_(&model), arguments_(&arguments) {
  if (!forks) return;
  original_ = model.start();
  if (arguments.bench.depth > 1) original_->feed(random_tokens(arguments.bench.depth - 1));
}

std::vector<double> workload::rates(const test& test) {
  constexpr std::size_t least_runs = 5;
  constexpr double least_seconds = 2;
  (this->*test.run)(test.tokens);
  std::vector<double> rates;
  for (double total = 0; rates.size() < least_runs || total < least_seconds;) {
    const double seconds = (this->*test.run)(test.tokens);
    rates.push_back(static_cast<double>(test.tokens) * arguments_->options.sequences / seconds);
    total += seconds;
  }
  std::ranges::sort(rates);
  return rates;
}

std::vector<tgraph::token> workload::random_tokens(std::size_t count) {
  std::uniform_int_distribution<tgraph::token> ids(0, model_->info().vocabulary - 1);
  std::vector<tgraph::token> tokens(count);
  for (tgraph::token& id : tokens) id = ids(random_);
  return tokens;
}

/// A fork is one token short, so that feeding it waits for the copy of the cache.
void workload::go_back_to_depth() {
  const int depth = arguments_->bench.depth;
  generator_.reset();
  if (original_) sequences_.clear();
  while (std::ssize(sequences_) < arguments_->options.sequences) {
    tgraph::sequence& added = sequences_.emplace_back(original_ ? original_->fork() : model_->start());
    if (added.size() < depth) added.feed(random_tokens(depth - added.size()));
  }
  for (tgraph::sequence& sequence : sequences_) sequence.truncate(depth);
}

/// `model::feed` returns only when the logits are in host memory, so the wall clock sees all the work.
double workload::feed(int tokens, int tokens_a_feed) {
  go_back_to_depth();
  const std::vector<tgraph::token> all = random_tokens(tokens * sequences_.size());
  std::vector<tgraph::input> inputs(sequences_.size());
  const stopwatch timer;
  for (std::span rest(all); !rest.empty();) {
    for (std::size_t i = 0; i < inputs.size(); ++i, rest = rest.subspan(tokens_a_feed))
      inputs[i] = {&sequences_[i], rest.first(tokens_a_feed)};
    model_->feed(inputs, {});
  }
  return timer.seconds();
}

/// The clock starts at the first pick, which comes from the prompt's step.
double workload::generate(int tokens) {
  if (!generator_) {
    tgraph::generation_options options = arguments_->generation;
    options.max_tokens = 1 + tokens;
    sequences_.clear();
    generator_.emplace(*model_, options);
    prompt_ = random_tokens(arguments_->bench.depth + 1);
  }
  std::optional<stopwatch> timer;
  generator_->complete(prompt_, [&](tgraph::token /*id*/) {
    if (!timer) timer.emplace();
    return true;
  });
  return timer->seconds();
}

double workload::verify(int tokens) {
  go_back_to_depth();
  const int count = arguments_->bench.verified;
  const std::vector<tgraph::token> all = random_tokens(tokens * sequences_.size() * count);
  std::vector<float> hidden(std::size_t{1} * count * model_->info().hidden_size);
  std::vector<tgraph::input> inputs(sequences_.size());
  tgraph::sampler sampler(arguments_->generation.sampling);
  const stopwatch timer;
  for (std::span rest(all); !rest.empty();) {
    for (std::size_t i = 0; i < inputs.size(); ++i, rest = rest.subspan(count))
      inputs[i] = {.target = &sequences_[i],
                   .tokens = rest.first(count),
                   .outputs = count,
                   .sampler = &sampler,
                   .hidden = hidden};
    model_->sample(inputs, {});
    for (tgraph::sequence& sequence : sequences_) sequence.truncate(sequence.size() - (count - 1));
  }
  return timer.seconds();
}

}  // namespace cli
