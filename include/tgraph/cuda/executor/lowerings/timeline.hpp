#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/plan/plan.hpp>
#include <tgraph/plan/report.hpp>

#include <span>
#include <utility>
#include <vector>

namespace tgraph::gpu::detail {

inline constexpr int marks_a_stage = 2;

/// For each block and each stage of a persistent run: when it had its inputs, and when it was done. 0 if it took no
/// part.
class timeline {
 public:
  timeline(int stages, int blocks) : marks_(std::size_t{marks_a_stage} * stages * blocks) {}

  word* data() { return marks_.data(); }
  std::size_t bytes() const { return marks_.size() * sizeof(word); }

  /// A stage lasts from when the last block leaves the one before it until the last block leaves it.
  void add_to(std::span<stage_report> reports, std::span<const stage> stages) const {
    const auto latest = [&](std::size_t event, double least) {
      for (std::size_t at = event; at < marks_.size(); at += marks_a_stage * stages.size())
        if (marks_[at] != 0) least = greater(least, 1e-3 * static_cast<int>(marks_[at] - marks_[1]));
      return least;
    };
    double previous = latest(0, -1e9);
    for (std::size_t index = 0; index < stages.size(); ++index) {
      stage_report& report = reports[stages[index].kind];
      report.waiting_microseconds += latest(marks_a_stage * index, previous) - previous;
      const double end = latest(marks_a_stage * index + 1, previous);
      report.microseconds += end - std::exchange(previous, end);
    }
  }

 private:
  std::vector<word> marks_;
};

}  // namespace tgraph::gpu::detail
