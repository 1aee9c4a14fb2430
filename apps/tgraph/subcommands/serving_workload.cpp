#include "serving_workload.hpp"

#include <tgraph/runtime/token_engine.hpp>

#include <algorithm>
#include <random>

#include "stopwatch.hpp"

namespace cli {
namespace {

serving_figures serve_round(tgraph::model& model, const arguments& arguments, int requests, int answer_tokens,
                            std::mt19937& random) {
  const bench_arguments& bench = arguments.bench;
  std::uniform_int_distribution<tgraph::token> ids(0, model.info().vocabulary - 1);
  tgraph::request wanted{std::vector<tgraph::token>(bench.prompt), arguments.generation};
  wanted.options.max_tokens = answer_tokens;
  std::ranges::generate(wanted.prompt, [&] { return ids(random); });

  struct progress {
    double last_time;
    bool has_begun = false;
  };
  std::vector<progress> seen;
  serving_figures figures{};
  tgraph::token_engine engine(model);
  const stopwatch timer;
  const auto submit = [&] {
    if (std::ssize(seen) == requests) return;
    std::generate(wanted.prompt.begin() + bench.shared, wanted.prompt.end(), [&] { return ids(random); });
    ++wanted.options.sampling.seed;
    seen.push_back({timer.seconds()});
    engine.submit(wanted);
  };
  for (int i = 0; i < bench.concurrency; ++i) submit();
  while (engine.wait()) {
    const std::span events = engine.poll();
    const double now = timer.seconds();
    for (const tgraph::event& next : events) {
      if (next.failure) std::rethrow_exception(next.failure);
      if (next.answer) {
        submit();
        continue;
      }
      progress& own = seen[next.request];
      (own.has_begun ? figures.gaps : figures.first_tokens).push_back(now - own.last_time);
      own = {now, true};
    }
  }
  figures.tokens_per_second = static_cast<double>(figures.first_tokens.size() + figures.gaps.size()) / timer.seconds();
  std::ranges::sort(figures.first_tokens);
  std::ranges::sort(figures.gaps);
  return figures;
}

}  // namespace

/// The warm-up has other prompts, so it leaves nothing in the cache that the timed ones could use.
serving_figures serve_requests(tgraph::model& model, const arguments& arguments) {
  const bench_arguments& bench = arguments.bench;
  std::mt19937 random;
  serve_round(model, arguments, std::min({bench.requests, bench.concurrency, 20}), std::min(bench.generated, 4),
              random);
  return serve_round(model, arguments, bench.requests, bench.generated, random);
}

}  // namespace cli
