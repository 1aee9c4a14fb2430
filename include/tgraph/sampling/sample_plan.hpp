#pragma once

#include <tgraph/sampling/sample_rule.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <cstdint>
#include <span>
#include <vector>

namespace tgraph::detail {

inline constexpr int most_top_logprobs = 20;

/// What penalties and biases do to one token's logit.
struct logit_edit {
  token id;
  float repetition_penalty;
  float added;

  /// The same bits on every platform.
  TGRAPH_HOST_DEVICE float operator()(float logit) const {
    return logit > 0 ? logit / repetition_penalty + added : fmaf(logit, repetition_penalty, added);
  }
};

/// All that is to be done with one row of logits. Plans are reused, so that their vectors keep their room.
struct sample_plan {
  sample_rule rule{};
  std::vector<logit_edit> edits{};    ///< At most one for each token.
  std::vector<std::uint32_t> mask{};  ///< A bit for each token that may be chosen. Empty: all may.
  bool is_scored = false;             ///< Log-probabilities are wanted, from the logits as the model gave them.
  token scored = no_token;            ///< Whose, if not the chosen token's.
  int top_logprobs = 0;

  bool changes_logits() const { return !edits.empty() || !mask.empty(); }
};

/// How far a back end got with a sample. It sets one of the first three members, and the host does the rest.
struct outcome {
  token id = no_token;
  std::span<const candidate> shortlist{};  ///< Likeliest first.
  std::span<const float> logits{};         ///< As the model gave them.
  std::span<const candidate> logprobs{};   ///< With an id: the scored token's, and then the likeliest tokens'.
};

}  // namespace tgraph::detail
