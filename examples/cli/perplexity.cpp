#include <tgraph/text/tokenizer.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "progress_bar.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

/// -log softmax(logits)[target]
double surprise(std::span<const float> logits, tgraph::token target) {
  tgraph::require(static_cast<std::size_t>(target) < logits.size(), "the tokenizer gave the id ", target,
                  ", but the model's vocabulary has ", logits.size(), " entries");
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  return std::log(sum) + highest - logits[target];
}

/// Sums over every token but the first, in windows of the context that each start from an empty cache.
/// A model that expects a start token sees it again at the head of each window.
double total_surprise(tgraph::model& model, std::span<const tgraph::token> tokens, bool has_start) {
  const std::size_t context = model.info().context;
  const std::size_t targets = tokens.size() - 1;
  tgraph::sequence sequence = model.start();
  progress_bar bar("Scoring");
  double total = 0;
  for (std::size_t first = 0; first < targets; first += context) {
    const auto inputs = tokens.subspan(first, std::min(context, targets - first));
    std::vector<tgraph::token> window(inputs.begin(), inputs.end());
    if (has_start) window.front() = tokens.front();
    sequence.truncate(0);
    sequence.feed(window, [&](int position, std::span<const float> logits) {
      total += surprise(logits, tokens[first + position + 1]);
      bar(first + position + 1, targets);
    });
  }
  return total;
}

}  // namespace

void perplexity(const arguments& arguments) {
  const std::string text = read_text(arguments);
  const tgraph::tokenizer tokenizer(arguments.model);
  const std::vector<tgraph::token> tokens = tokenizer.encode(text);
  if (tokens.size() < 2)
    throw std::runtime_error(arguments.text_file.value_or("-p") +
                             ": the text is too short: it has no token to predict");

  tgraph::model model = load_model(open_file(arguments), arguments.options);
  const std::size_t targets = tokens.size() - 1;
  const bool has_start = !tokenizer.encode("").empty();
  const double mean = total_surprise(model, tokens, has_start) / static_cast<double>(targets);
  tgraph::require(std::isfinite(mean), "some logits are not finite numbers; the weights may be damaged");
  print("perplexity of " + counted(targets, "token") + " at context " + std::to_string(model.info().context) + ": " +
        fixed(std::exp(mean), 4) + '\n');
}

}  // namespace cli
