#pragma once

#include <tgraph/models/stock.hpp>

#include <catch2/catch_test_macros.hpp>
#include <span>
#include <vector>

#include "support/back_end.hpp"
#include "support/examination.hpp"
#include "support/synthetic_hybrid.hpp"

// A model with delta nets and attention, against a fresh run on the CPU that never went back.
namespace tgraph::testing::hybrid {

/// Short steps make it plain from their count when a sequence is computed again.
inline constexpr int batch = 160;

inline examination examine(loader load, int sequences, int snapshots, const hybrid_shape& shape = {}) {
  const checkpoint file = synthetic_hybrid(shape).file;
  options wanted = sized(1024, batch, sequences);
  wanted.snapshots = snapshots;
  return {load(file, wanted), shape.vocabulary, [file](std::span<const token> ids) {
            sequence text = tgraph::load(file, {.device = device::cpu, .context = 1024, .threads = 1}).start();
            rows results;
            for (const auto& entry : feed_showing_all(text, ids)) results.push_back(entry.second);
            return results;
          }};
}

inline void check_step_lengths(loader load, double limit) {
  for (const int size : {64, 128}) {
    INFO("heads of " << size);
    examination test = examine(load, 1, 1, {.state_size = size, .key_heads = 1, .value_heads = 2});
    for (const int count : {1, 2, 4, 5, 8, 9, 16, 17, 63, 64, 65, 1, 128, 200, 1}) test.feed({count});
    CHECK(test.error() <= limit);
  }
}

inline void check_withdrawal(loader load, double limit) {
  examination test = examine(load, 1, 4);
  test.feed({batch});
  for (const int drafts : {4, 7, 20, 70})
    for (const int withdrawn : {3, 1}) {
      const std::int64_t steps = test.counts().steps;
      test.feed({drafts});
      test.withdraw(0, withdrawn);
      test.feed({1});
      CHECK(test.counts().steps - steps == 2);
    }
  CHECK(test.error() <= limit);

  test.feed({4});
  test.withdraw(0, 4);
  const std::int64_t steps = test.counts().steps;
  test.feed({1});
  CHECK(test.counts().steps - steps == detail::divide_up(test.size(0), batch));
  CHECK(test.error() <= limit);
}

inline void check_forks(loader load, double limit) {
  examination test = examine(load, 2, 3);
  test.feed({batch});
  test.feed({3});
  test.add_fork_of(0);
  test.withdraw(1, 2);
  for (const std::vector<int>& counts : {std::vector{0, 1}, {1, 0}, {20, 3}}) test.feed(counts);
  CHECK(test.error() <= limit);
  CHECK(test.counts().steps == 5);
}

inline void check_interleaving(loader load, double limit) {
  examination test = examine(load, 3, 1);
  for (const std::vector<int>& counts :
       {std::vector{3, 70, 1}, {1}, {0, 0, 1}, {1, 1, 1}, {2, 0, 3}, {100, 9, 130}, {1, 1, 1}, {0, 12}})
    test.feed(counts);
  for (const int count : {1, 5, 30, 64}) {
    test.replace(1);
    test.feed({1, count});
  }
  CHECK(test.error() <= limit);
}

}  // namespace tgraph::testing::hybrid
