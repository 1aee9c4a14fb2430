#pragma once

#include <tgraph/base/portability.hpp>

#include <cstdint>

namespace tgraph {

/// Stands for an embedding among a sequence's tokens.
inline constexpr token no_token = -1;

/// A token that may come next.
struct candidate {
  token id;
  float logit;
};

// The arithmetic of choosing a token, which the host and a GPU share so that they choose the same.
namespace detail {

/// The first 256 powers of a number, with 31 bits after the point.
struct power_table {
  std::uint32_t values[256]{};

  TGRAPH_HOST_DEVICE constexpr explicit power_table(double ratio) {
    double value = 0x1p31;
    for (std::uint32_t& entry : values) {
      entry = static_cast<std::uint32_t>(value);
      value *= ratio;
    }
  }
};

/// Probabilities are integers, because `std::exp` and fused multiply-adds round differently between platforms.
/// A token `distance` steps below the likeliest has the weight 2^(octaves - distance / octave).
struct token_weights {
  static constexpr int octaves = 38;  ///< Leaves room in 64 bits for the sum of 2^25 weights.
  static constexpr int octave = 1 << 16;
  static constexpr std::uint32_t weightless = (octaves + 1) * octave;
  static constexpr std::uint64_t likeliest = std::uint64_t{1} << octaves;
  static constexpr double steps_per_logit = 1.4426950408889634 * octave;

  static TGRAPH_HOST_DEVICE std::uint64_t at(std::uint32_t distance) {
    static constexpr power_table coarse(0.9972960560854701);  // 2^(-1/256)
    static constexpr power_table fine(0.9999894234693144);    // 2^(-1/65536)
    const std::uint64_t fraction = std::uint64_t{coarse.values[(distance >> 8) & 255]} * fine.values[distance & 255];
    return fraction >> (62 - octaves + distance / octave);
  }

  static TGRAPH_HOST_DEVICE std::uint64_t share(std::uint64_t mass, double fraction) {
    return greater<std::uint64_t>(1, static_cast<std::uint64_t>(static_cast<double>(mass) * fraction));
  }
};

/// One choice of a token, with all but the logits settled. The tokens are ranked likeliest first, and the one at which
/// their running mass reaches `goal` is chosen.
struct sample_rule {
  std::uint64_t number;  ///< Among its sampler's.
  double uniform;        ///< From 0 to below 1.
  double scale;          ///< Steps of distance in a logit.
  std::uint64_t least;   ///< The lowest weight that `min_p` keeps.
  float top_p;
  int top_k;       ///< 0: all. A greedy choice has 1.
  int vocabulary;  ///< How many of the logits count.
  bool lists;      ///< The top k are wanted, and no choice.
  bool on_host;

  TGRAPH_HOST_DEVICE std::uint32_t distance(double highest, float logit) const {
    return static_cast<std::uint32_t>(lesser<double>((highest - logit) * scale, token_weights::weightless));
  }

  /// The mass that the tokens which `top_p` keeps must reach.
  TGRAPH_HOST_DEVICE std::uint64_t nucleus(std::uint64_t total) const {
    return top_p < 1 ? token_weights::share(total, top_p) : total;
  }

  TGRAPH_HOST_DEVICE std::uint64_t goal(std::uint64_t kept) const {
    return 1 + lesser(kept - 1, static_cast<std::uint64_t>(uniform * static_cast<double>(kept)));
  }
};

}  // namespace detail
}  // namespace tgraph
