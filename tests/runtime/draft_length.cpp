#include <tgraph/runtime/requests/draft_length.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/random.hpp"

using namespace tgraph;

namespace {

/// A step without drafts takes one unit of time.
struct simulated_drafter {
  double first_cost;  ///< Of having drafts at all.
  double each_cost;
  int percent_right;

  /// Tokens for each unit of time. Without `lengths`, every step has `most` drafts.
  double rate(detail::draft_length* lengths, int most, int steps) const {
    const std::vector<token> dice = testing::random_tokens(steps * 16, 100, 3);
    double tokens = 0;
    double time = 0;
    for (int step = 0; step < steps; ++step) {
      const int drafts = lengths != nullptr ? lengths->choose(1, most) : most;
      int accepted = 0;
      while (accepted < drafts && dice[16 * step + accepted] < percent_right) ++accepted;
      const double taken = 1 + (drafts > 0 ? first_cost + each_cost * drafts : 0);
      tokens += 1 + accepted;
      time += taken;
      if (lengths == nullptr) continue;
      lengths->note_drafts(drafts, accepted);
      lengths->note_step(drafts, 1 + accepted, taken);
    }
    return tokens / time;
  }
};

}  // namespace

TEST_CASE("drafts never cost more than 5%, and gain nearly what the best length would") {
  const simulated_drafter drafter{GENERATE(0.05, 0.4, 1.5), GENERATE(0.02, 0.3), GENERATE(0, 30, 60, 90)};
  CAPTURE(drafter.first_cost, drafter.each_cost, drafter.percent_right);
  detail::draft_length lengths;
  const double rate = drafter.rate(&lengths, 15, 2000);
  CHECK(rate >= 0.95);
  for (int fixed = 1; fixed <= 15; ++fixed) CHECK(rate >= 0.88 * drafter.rate(nullptr, fixed, 2000));
}

TEST_CASE("drafts come back when they are right again") {
  detail::draft_length lengths;
  simulated_drafter drafter{0.3, 0.05, 0};
  CHECK(drafter.rate(&lengths, 7, 2000) >= 0.95);
  drafter.percent_right = 90;
  CHECK(drafter.rate(&lengths, 7, 2000) >= 2);
  drafter.percent_right = 0;
  CHECK(drafter.rate(&lengths, 7, 2000) >= 0.95);
}
