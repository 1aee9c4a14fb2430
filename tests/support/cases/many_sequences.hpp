#pragma once

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/logits.hpp"

namespace tgraph::testing {

/// Steps with one token of each of so many sequences give the logits that the CPU gives.
inline options on_exact_cpu(options wanted) {
  wanted.device = device::cpu;
  wanted.prefill_type = prefill_type::floating_point;
  return wanted;
}

inline void many_sequences_match_the_cpu(model tested, model on_cpu, int count, double limit) {
  CAPTURE(count);
  rows seen[2];
  for (model* each : {&tested, &on_cpu}) {
    std::vector<sequence> texts;
    texts.reserve(count);
    for (int i = 0; i < count; ++i) texts.push_back(each->start());
    for (int step = 0; step < 3; ++step) {
      const std::vector<token> ids = random_tokens(count, each->info().vocabulary, step);
      std::vector<input> inputs(count);
      for (int i = 0; i < count; ++i) inputs[i] = {&texts[i], std::span(ids).subspan(i, 1)};
      each->feed(inputs, [&](int /*input*/, int /*index*/, std::span<const float> logits) {
        seen[each == &on_cpu ? 1 : 0].emplace_back(logits.begin(), logits.end());
      });
    }
  }
  double worst = 0;
  for (std::size_t i = 0; i < seen[0].size(); ++i) worst = std::max(worst, nmse(seen[0][i], seen[1][i]));
  CHECK(worst <= limit);
}

}  // namespace tgraph::testing
