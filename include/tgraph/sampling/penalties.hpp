#pragma once

#include <tgraph/sampling/sample_plan.hpp>
#include <tgraph/sampling/sampling_options.hpp>

#include <span>
#include <vector>

namespace tgraph::detail {

/// Turns penalties and biases into one edit for each token that they touch.
class penalty_counter {
 public:
  /// The last `answered` tokens of the text are the answer so far.
  void list(const sampling_options& options, std::span<const token> text, std::size_t answered, int vocabulary,
            std::vector<logit_edit>& edits) {
    edits.clear();
    if (options.penalty_window > 0) text = text.last(lesser<std::size_t>(text.size(), options.penalty_window));
    const std::span answer = text.last(options.penalises_answer() ? lesser(answered, text.size()) : 0);
    if (options.repetition_penalty == 1) text = {};
    if (text.empty() && answer.empty() && options.logit_bias.empty()) return;

    if (std::ssize(places_) < vocabulary) places_.resize(vocabulary, none);
    const std::size_t most = lesser<std::size_t>(vocabulary, text.size() + answer.size() + options.logit_bias.size());
    if (edits.capacity() < most) edits.reserve(2 * most);
    const auto edit_of = [&](token id) -> logit_edit& {
      if (id < 0 || id >= vocabulary) return ignored_;
      if (places_[id] != none) return edits[places_[id]];
      places_[id] = static_cast<int>(edits.size());
      return edits.emplace_back(logit_edit{id, 1, 0});
    };
    for (const token id : answer) edit_of(id).added -= options.frequency_penalty;
    for (logit_edit& each : edits) each.added -= options.presence_penalty;
    for (const token id : text) edit_of(id).repetition_penalty = options.repetition_penalty;
    for (const auto [id, bias] : options.logit_bias) edit_of(id).added += bias;
    for (const logit_edit& each : edits) places_[each.id] = none;
  }

 private:
  static constexpr int none = -1;

  std::vector<int> places_;  ///< Of each token's edit, during a call.
  logit_edit ignored_{};     ///< For embeddings, and tokens that cannot be chosen.
};

}  // namespace tgraph::detail
