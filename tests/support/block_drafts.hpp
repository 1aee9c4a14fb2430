#pragma once

#include <tgraph/runtime/model.hpp>

#include <algorithm>
#include <span>
#include <vector>

namespace tgraph::testing {

inline token likeliest(std::span<const float> logits) {
  return static_cast<token>(std::ranges::max_element(logits) - logits.begin());
}

/// The logits of each draft that a drafter of blocks makes after `text`, computed afresh. A Markov head goes on with
/// the likeliest of the first `choices` tokens.
inline std::vector<std::vector<float>> block_drafts(model& trunk, std::span<const token> text, int choices) {
  const std::span known = text.first(text.size() - 1);
  std::vector<float> taps(known.size() * trunk.info().tap_size);
  {
    sequence read = trunk.start();
    trunk.feed({.target = &read, .tokens = known, .outputs = 0, .taps = taps});
  }
  model& drafter = *trunk.drafter();
  sequence own = drafter.start();
  drafter.feed({.target = &own, .tokens = known, .outputs = 0, .fed = taps});

  std::vector<token> block(drafter.info().block_size, drafter.info().mask_token);
  block[0] = text.back();
  std::vector<std::vector<float>> rows;
  const auto keep = [&](int /*input*/, int /*index*/, std::span<const float> logits) {
    rows.emplace_back(logits.begin(), logits.end());
  };
  drafter.feed({.target = &own, .tokens = block, .outputs = static_cast<int>(block.size())}, keep);
  model* markov_head = drafter.drafter();
  if (markov_head == nullptr) return {rows.begin() + 1, rows.end()};

  token before = text.back();
  for (const std::vector<float>& plain : std::exchange(rows, {})) {
    sequence one = markov_head->start();
    markov_head->feed({.target = &one, .tokens = {&before, 1}, .fed = plain}, keep);
    before = likeliest(std::span(rows.back()).first(choices));
  }
  return rows;
}

}  // namespace tgraph::testing
