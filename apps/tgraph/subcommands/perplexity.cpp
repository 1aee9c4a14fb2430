#include <tgraph/text/tokenizer.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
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
  tgraph::require(static_cast<std::size_t>(target) < logits.size(), tgraph::error_kind::bad_file,
                  "the tokenizer gave the id ", target, ", but the model's vocabulary has ", logits.size(), " entries");
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  const double result = std::log(sum) + highest - logits[target];
  tgraph::require(std::isfinite(result), tgraph::error_kind::bad_file,
                  "some logits are not finite numbers; the weights may be damaged");
  return result;
}

struct scored_text {
  std::vector<tgraph::token> tokens;
  std::size_t window;
  std::vector<double> surprises{};  ///< At the token after each position.
};

/// Each window starts from an empty cache. A model that expects a start token sees it again at the head of each.
scored_text score(tgraph::model& model, std::vector<tgraph::token> tokens, std::size_t window, bool has_start) {
  scored_text text{std::move(tokens), window};
  const std::size_t targets = text.tokens.size() - 1;
  tgraph::sequence sequence = model.start();
  progress_bar bar("Scoring");
  for (std::size_t first = 0; first < targets; first += window) {
    const auto part = std::span(text.tokens).subspan(first, std::min(window, targets - first));
    std::vector<tgraph::token> inputs(part.begin(), part.end());
    if (has_start) inputs.front() = text.tokens.front();
    sequence.truncate(0);
    sequence.feed(inputs, [&](int position, std::span<const float> logits) {
      text.surprises.push_back(surprise(logits, text.tokens[first + position + 1]));
      bar(text.surprises.size(), targets);
    });
  }
  return text;
}

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double standard_error(std::span<const double> values) {
  const double mean = mean_of(values);
  const auto count = static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / count / (count - 1));
}

/// llama-perplexity counts only the second half of each whole window, where the model has read something.
/// `known` saves a second pass if it has the same windows.
std::string as_llama_cpp(tgraph::model& model, std::vector<tgraph::token> tokens, std::size_t window, bool has_start,
                         const scored_text& known) {
  const std::string label = "llama-perplexity's figure";
  const std::string context = " at context " + std::to_string(window);
  if (window < 3) return label + " needs a longer context";
  if (tokens.size() < 2 * window) return label + context + " needs " + counted(2 * window, "token");

  tokens.resize(tokens.size() / window * window);
  const bool is_known = known.window == window && std::ranges::mismatch(tokens, known.tokens).in1 == tokens.end();
  const std::vector<double> all = is_known ? known.surprises : score(model, tokens, window, has_start).surprises;
  std::vector<double> kept;
  for (std::size_t at = 0; at < tokens.size(); ++at)
    if (at % window >= window / 2 && at % window != window - 1) kept.push_back(all[at]);

  const double figure = std::exp(mean_of(kept));
  return label + ", of " + counted(kept.size(), "token") + context + ": " + fixed(figure, 4) + " +/- " +
         fixed(figure * standard_error(kept), 5);
}

}  // namespace

void perplexity(const arguments& arguments) {
  std::string text = read_text(arguments);
  const tgraph::tokenizer tokenizer(arguments.model);
  const std::vector<tgraph::token> tokens = tokenizer.encode(text);
  if (tokens.size() < 2)
    throw std::runtime_error(arguments.text_file.value_or("-p") +
                             ": the text is too short: it has no token to predict");

  tgraph::model model = load_model(arguments, open_file(arguments), with_logits_for_whole_steps(arguments).options);
  const std::size_t context = model.info().context;
  const bool has_start = !tokenizer.encode("").empty();
  const scored_text whole = score(model, tokens, context, has_start);

  // llama-perplexity has a default context of its own, and drops a file's last line feed.
  const std::size_t their_context = arguments.options.context != 0 ? context : std::min<std::size_t>(512, context);
  if (arguments.text_file && text.ends_with('\n')) text.pop_back();
  print(as_llama_cpp(model, tokenizer.encode(text), their_context, has_start, whole) + '\n');
  print("perplexity of " + counted(whole.surprises.size(), "token") + " at context " + std::to_string(context) + ": " +
        fixed(std::exp(mean_of(whole.surprises)), 4) + '\n');
}

}  // namespace cli
