#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>

// In the persistent kernel blocks never meet at a barrier. Each activation has memory of its own, which one stage
// writes whole. A float's two lowest bits are a tag: 1 or 2, turn about from step to step. Readers poll the data until
// they match.
namespace tgraph::gpu::detail {

inline constexpr word tag_mask = 3;

/// A tag of 0 is in every value, so that a stage whose inputs are complete never waits.
TGRAPH_DEVICE bool has_tag(word bits, word tag) { return (bits & tag) == tag; }

/// Gives out the steps' tags, such that no value from an earlier step has that of the current one.
class step_tags {
 public:
  /// Whether the activations must be zeroed first: those of a token that the last step did not have, or did not
  /// finish, may still have the tag that comes next.
  bool needs_clearing(int tokens) const { return tokens > tagged_tokens_; }

  word start_step(int tokens) {
    tagged_tokens_ = tokens;
    return tag_ = tag_ == 1 ? 2 : 1;
  }

  /// For a step that did not run all its stages.
  void abandon_step() { tagged_tokens_ = 0; }

 private:
  word tag_ = 0;
  int tagged_tokens_ = 0;
};

}  // namespace tgraph::gpu::detail
