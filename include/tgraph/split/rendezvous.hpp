#pragma once

#include <tgraph/base/clock.hpp>
#include <tgraph/base/error.hpp>

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <concepts>

namespace tgraph::detail {

/// Polls, at first eagerly, and throws if that takes too long.
inline void await_ranks(double seconds, std::predicate auto has_happened) {
  const double start = microseconds_now();
  while (!has_happened()) {
    const double waited = microseconds_now() - start;
    require(waited <= 1e6 * seconds, error_kind::device_failure, "another rank did not answer within ", seconds,
            " seconds");
    waited < 20'000 ? sched_yield() : usleep(100);
  }
}

/// A barrier for the ranks of one process, which a failing one can break.
class rendezvous {
 public:
  rendezvous(int ranks, double seconds) : ranks_(ranks), seconds_(seconds) {}

  void meet() {
    const unsigned round = round_.load(std::memory_order_relaxed);
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == ranks_) {
      arrived_.store(0, std::memory_order_relaxed);
      round_.store(round + 1, std::memory_order_release);
    }
    await_ranks(seconds_, [&] {
      require(!is_broken_, error_kind::device_failure, "another rank has failed");
      return round_.load(std::memory_order_acquire) != round;
    });
  }

  void abandon() { is_broken_ = true; }

  void recover() {
    arrived_ = 0;
    is_broken_ = false;
  }

 private:
  int ranks_;
  double seconds_;
  std::atomic<int> arrived_ = 0;
  std::atomic<unsigned> round_ = 0;
  std::atomic<bool> is_broken_ = false;
};

}  // namespace tgraph::detail
