// The gaps between the tokens of 32 requests, while a prompt of 32,000 tokens is read:  long_prompt MODEL
#include <tgraph/base/clock.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_engine.hpp>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "support/random.hpp"

using namespace tgraph;

int main(int count, char** arguments) try {
  constexpr int others = 32;
  constexpr int prompt = 32'000;
  require(count == 2, "usage: long_prompt MODEL");
  model loaded =
      load(open_checkpoint(arguments[1]), {.context = prompt + 1, .sequences = others + 1, .cache_tokens = 2 * prompt});
  const int vocabulary = loaded.info().vocabulary;
  token_engine engine(loaded);
  for (int i = 0; i < others; ++i) engine.submit({testing::random_tokens(128, vocabulary, i)});
  for (int step = 0; step < 10; ++step) engine.poll();

  const double start = detail::microseconds_now();
  const request_id long_one = engine.submit({testing::random_tokens(prompt, vocabulary, others), {.max_tokens = 1}});
  std::vector<double> last(others, start);
  std::vector<double> gaps;
  for (bool is_read = false; !is_read;)
    for (const event& next : engine.poll()) {
      if (next.failure) std::rethrow_exception(next.failure);
      const double now = detail::microseconds_now();
      is_read = is_read || next.request == long_one;
      if (next.request != long_one) gaps.push_back(now - std::exchange(last[next.request], now));
    }
  std::ranges::sort(gaps);
  std::printf("read in %.2f s; gaps of %.1f ms at the median, and %.1f ms at most\n",
              1e-6 * (detail::microseconds_now() - start), 1e-3 * gaps[gaps.size() / 2], 1e-3 * gaps.back());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
