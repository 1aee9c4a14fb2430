#include <tgraph/cuda/executor/planning/calibration.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

using namespace tgraph::gpu::detail;

TEST_CASE("calibration finds the same throttle beside a busy process as alone") {
  const device_limits gpu = limits_of_target("sm_90");
  const double stage_nanoseconds = GENERATE(2e3, 1e4, 6e4);
  const auto calibrate = [&](bool is_shared) {
    int trials = 0;
    return best_throttle(gpu, 400, [&](const throttle& tried, int stages) {
      const double pace = tried.nanoseconds_per_byte * gpu.bytes_per_nanosecond;
      const double own =
          stages * stage_nanoseconds * (1 + 0.1 * std::abs(pace - 1.09) + (tried.credit == 512 ? 0 : 0.01));
      constexpr double turn = 2e6;  // The other process has one of about as much between any two of ours.
      return is_shared ? own + std::floor(own / turn) * turn * (1 + 0.3 * std::sin(++trials)) : own;
    });
  };
  const throttle alone = calibrate(false);
  CHECK(std::abs(alone.nanoseconds_per_byte * gpu.bytes_per_nanosecond - 1.09) < 0.01);
  CHECK(alone.credit == 512);
  const throttle shared = calibrate(true);
  CHECK(shared.nanoseconds_per_byte == alone.nanoseconds_per_byte);
  CHECK(shared.credit == alone.credit);
}

TEST_CASE("calibration is not misled by a GPU that slows as it warms") {
  const device_limits gpu = limits_of_target("sm_90");
  double slowness = 1;
  const throttle found = best_throttle(gpu, 400, [&](const throttle& tried, int stages) {
    const double pace = tried.nanoseconds_per_byte * gpu.bytes_per_nanosecond;
    return (slowness += 1e-3) * stages * 2e3 *
           (1 + 0.01 * std::abs(pace - 1.09) + (tried.bytes_in_flight == 3 * chunk_bytes ? 0 : 0.003));
  });
  CHECK(std::abs(found.nanoseconds_per_byte * gpu.bytes_per_nanosecond - 1.09) < 0.01);
  CHECK(found.bytes_in_flight == 3 * chunk_bytes);
}

TEST_CASE("calibration finds a short queue without a pace, where a pace only helps longer ones") {
  const throttle found = best_throttle(limits_of_target("sm_90"), 100, [](const throttle& tried, int stages) {
    const double chunks = 1.0 * tried.bytes_in_flight / chunk_bytes;
    return stages * 1e4 * (tried.nanoseconds_per_byte != 0 ? 1.02 : 1 + 0.025 * std::abs(chunks - 3));
  });
  CHECK(found.nanoseconds_per_byte == 0);
  CHECK(found.bytes_in_flight == 3 * chunk_bytes);
}
