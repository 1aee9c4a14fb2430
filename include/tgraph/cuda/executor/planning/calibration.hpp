#pragma once

#include <tgraph/cuda/executor/step_kernel/ring.hpp>
#include <tgraph/plan/runs.hpp>

#include <concepts>
#include <initializer_list>

namespace tgraph::gpu::detail {

/// A busy process on the same GPU takes turns with ours, each of about 2 ms. A shorter trial fits into one.
inline constexpr double longest_trial_nanoseconds = 1.2e6;

/// Finds the throttle with which a run is quickest, one setting at a time. None of them can change a result.
/// `time(throttle, count)` runs its first `count` stages, and gives their nanoseconds by the GPU's own clock.
throttle best_throttle(const device_limits& gpu, int stages, std::invocable<const throttle&, int> auto time) {
  const auto time_of = [&](const throttle& tried) {
    return lesser(time(tried, stages), time(tried, stages));  // Interruptions only ever add.
  };
  for (int attempt = 0; attempt < 3; ++attempt)
    if (const double share = longest_trial_nanoseconds / time_of({}); share < 1)
      stages = greater(lesser(stages, least_persistent_stages), static_cast<int>(share * stages));

  throttle best;
  // A GPU slows by several percent as it warms to the work, so only neighbouring trials can be compared.
  const auto beats_best = [&](const throttle& tried) {
    constexpr double clearly_slower = 1.005;
    const double first = time(tried, stages);
    const double first_ratio = first / time(best, stages);
    if (first_ratio > clearly_slower) return false;
    const double second = time(best, stages);
    const double second_ratio = time(tried, stages) / second;
    return second_ratio < clearly_slower && first_ratio * second_ratio < 1;
  };
  const auto vary = [&]<class T>(T throttle::* setting, std::initializer_list<T> values) {
    throttle tried = best;
    for (const T value : values) {
      tried.*setting = value;
      if (beats_best(tried)) best = tried;
    }
  };
  const auto pace = [&](double share) { return static_cast<float>(1 / (share * gpu.bytes_per_nanosecond)); };
  vary(&throttle::nanoseconds_per_byte,
       {pace(0.84), pace(0.88), pace(0.92), pace(0.96), pace(1.0), pace(1.05), pace(1.15)});
  vary(&throttle::bytes_in_flight, {2U * chunk_bytes, 3U * chunk_bytes, 6U * chunk_bytes});
  vary(&throttle::credit, {32, 512, 2048});
  // The best pace depends on the other two.
  vary(&throttle::nanoseconds_per_byte,
       {pace(0.82), pace(0.86), pace(0.90), pace(0.94), pace(0.98), pace(1.02), pace(1.08)});
  const float rough = best.nanoseconds_per_byte;
  vary(&throttle::nanoseconds_per_byte, {0.98F * rough, 0.99F * rough, 1.01F * rough, 1.02F * rough});
  // Keeping pace takes the producer's time, so a short queue alone can be better than anything near the best pace.
  for (const word halves : {5, 6, 7})
    if (const throttle unpaced{halves * chunk_bytes / 2}; beats_best(unpaced)) best = unpaced;
  const word queue = best.bytes_in_flight;
  vary(&throttle::bytes_in_flight, {queue - chunk_bytes / 4, queue + chunk_bytes / 4});
  return best;
}

}  // namespace tgraph::gpu::detail
