#pragma once

#include <tgraph/sampling/host_sampler.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include "webgpu/schedule.hpp"

// The device applies a sample's penalties, biases and mask, and finds its likeliest tokens. The draw among those few is
// the host's, as it needs the 64-bit arithmetic that makes it the same on every device.
namespace tgraph::webgpu::detail {

void write_shortlists(schedule& to);

class shortlist_sampler {
 public:
  /// What the device gives for one sample.
  struct shortlist {
    static constexpr int most = 511;

    std::uint32_t count;  ///< More than `most` if there was no room for the ties, or if a logit is NaN.
    std::uint32_t unused;
    candidate entries[most];
  };

  static bool can_make(const sample_plan& plan);

  /// The words of the samples' buffer.
  std::span<const std::uint32_t> encode(std::span<const sample_plan> samples);

  /// Leaves `to` empty if the host needs all the logits.
  void finish(int output, const sample_plan& plan, const shortlist& found, outcome& to);

 private:
  std::vector<std::uint32_t> words_;
  std::vector<std::vector<candidate>> lists_;
  std::vector<float> logits_;
  std::vector<logit_edit> edits_;
  host_sampler host_;
};

}  // namespace tgraph::webgpu::detail
