#pragma once

#include <tgraph/sampling/sample_plan.hpp>
#include <tgraph/sampling/sampling_options.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Makes samples from logits in host memory. It allocates only for a vocabulary larger than any before.
class host_sampler {
 public:
  TGRAPH_COMPILED_ONCE token pick(const sample_rule& rule, std::span<const float> logits);

  /// Replaces `list` by the top k, likeliest first.
  TGRAPH_COMPILED_ONCE void list(const sample_rule& rule, std::span<const float> logits, std::vector<candidate>& list);

  /// The logits that count, after the plan's edits and mask. They are valid until the next call.
  TGRAPH_COMPILED_ONCE std::span<const float> changed(const sample_plan& plan, std::span<const float> logits);

  TGRAPH_COMPILED_ONCE token_logprobs score(std::span<const float> logits, token id, int top);

 private:
  using weights = token_weights;
  static constexpr float infinity = __builtin_inff();
  static constexpr int band_width = weights::octave / 16;

  struct entry {
    float logit;
    token id;
    std::uint32_t distance;

    bool operator<(const entry& other) const { return logit != other.logit ? logit > other.logit : id < other.id; }
  };

  struct rank {
    token id;
    std::uint64_t mass;  ///< Of this token and all that rank before it.
  };

  TGRAPH_COMPILED_ONCE static float highest_of(std::span<const float> all);
  TGRAPH_COMPILED_ONCE std::span<entry> gather(const sample_rule& rule, std::span<const float> logits, float highest);
  TGRAPH_COMPILED_ONCE std::array<std::uint64_t, 2> weigh(const sample_rule& rule, std::span<entry> pool,
                                                          float highest);
  TGRAPH_COMPILED_ONCE rank reach(std::span<entry> pool, std::uint64_t goal) const;

  std::vector<float> changed_;
  std::vector<entry> entries_;
  std::array<std::uint64_t, weights::weightless / band_width + 1> bands_{};
};

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/sampling/host_sampler.ipp>
#endif
