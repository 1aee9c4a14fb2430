#pragma once

#include <tgraph/runtime/model.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <span>
#include <vector>

// Collecting a model's results, and comparing them.
namespace tgraph::testing {

using row = std::vector<double>;
using rows = std::vector<row>;

/// Logits by position. A way of feeding may show only some positions.
using observed = std::map<int, row>;

inline constexpr double infinitely_wrong = std::numeric_limits<double>::infinity();

/// Every position's logits. Such steps hold at most `options::logit_rows` tokens.
inline observed feed_showing_all(sequence& text, std::span<const token> tokens) {
  observed seen;
  text.feed(tokens, [&](int position, std::span<const float> got) { seen[position].assign(got.begin(), got.end()); });
  return seen;
}

/// The logits after each chunk. Chunks take the given sizes in turn.
inline observed feed_in_chunks(sequence& text, std::span<const token> tokens, const std::vector<std::size_t>& sizes) {
  observed seen;
  for (std::size_t chunk = 0; !tokens.empty(); ++chunk) {
    const std::size_t size = std::min(sizes[chunk % sizes.size()], tokens.size());
    const std::span<const float> got = text.feed(tokens.first(size));
    seen[text.size() - 1].assign(got.begin(), got.end());
    tokens = tokens.subspan(size);
  }
  return seen;
}

/// Infinite for a NaN or a wrong size, so that no maximum can hide it.
inline double nmse(const row& got, const row& wanted) {
  if (got.size() != wanted.size()) return infinitely_wrong;
  double error = 0;
  double power = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    power += wanted[i] * wanted[i];
  }
  if (error == 0) return 0;
  return std::isnan(error / power) ? infinitely_wrong : error / power;
}

inline double worst_nmse(const observed& seen, const rows& wanted) {
  double worst = seen.empty() ? infinitely_wrong : 0;
  for (const auto& [position, got] : seen) worst = std::max(worst, nmse(got, wanted.at(position)));
  return worst;
}

}  // namespace tgraph::testing
