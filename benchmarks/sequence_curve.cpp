// The rate of decoding, with logits sent to the host, for every number of sequences up to 256:  sequence_curve MODEL
// Each is the best of three runs of four steps, from a depth of 12.
#include <tgraph/base/clock.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "support/random.hpp"

using namespace tgraph;

int main(int count, char** arguments) try {
  constexpr int most = 256;
  constexpr int depth = 12;
  constexpr int steps = 4;
  require(count == 2, "usage: sequence_curve MODEL");
  model loaded = load(open_checkpoint(arguments[1]), {.context = depth + steps, .sequences = most});
  testing::random_numbers random(1);
  std::vector<sequence> texts;
  double previous = 0;
  while (texts.size() < most) {
    texts.push_back(loaded.start());
    texts.back().feed(testing::random_tokens(depth, loaded.info().vocabulary, random.next()));
    double best = 0;
    for (int run = 0; run < 3; ++run) {
      const auto ids = testing::random_tokens(steps * most, loaded.info().vocabulary, random.next());
      std::vector<input> inputs(texts.size());
      const double start = detail::microseconds_now();
      for (int step = 0; step < steps; ++step) {
        for (std::size_t i = 0; i < texts.size(); ++i)
          inputs[i] = {&texts[i], std::span(ids).subspan(step * most + i, 1)};
        loaded.feed(inputs, {});
      }
      best = std::max(best, 1e6 * steps * static_cast<double>(texts.size()) / (detail::microseconds_now() - start));
      for (sequence& text : texts) text.truncate(depth);
    }
    std::printf("%zu %.0f %+.1f%%\n", texts.size(), best, previous > 0 ? 100 * (best / previous - 1) : 0);
    previous = best;
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
