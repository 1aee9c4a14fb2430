#pragma once

#include <tgraph/error.hpp>
#include <tgraph/portability.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace tgraph {

/// How a token is chosen. The settings apply in the order given here. The default is greedy.
struct sampling_options {
  float temperature = 0;  ///< Divides the logits. 0: always take the likeliest token.
  int top_k = 0;          ///< Keeps the k likeliest tokens. 0: keeps all.
  float top_p = 1;        ///< Keeps the fewest likeliest tokens whose probabilities reach this sum.
  float min_p = 0;        ///< Keeps the tokens at least this fraction as likely as the likeliest.
  std::uint64_t seed = 0;
};

namespace detail {

/// The first 256 powers, with 31 bits after the point.
constexpr std::array<std::uint32_t, 256> powers_of(double ratio) {
  std::array<std::uint32_t, 256> table{};
  double value = 0x1p31;
  for (std::uint32_t& entry : table) {
    entry = static_cast<std::uint32_t>(value);
    value *= ratio;
  }
  return table;
}

/// Probabilities are integers, because `std::exp` and fused multiply-adds round differently between platforms.
/// A token `distance` steps below the likeliest has the weight 2^(octaves - distance / octave).
struct token_weights {
  static constexpr int octaves = 38;  ///< Leaves room in 64 bits for the sum of 2^25 weights.
  static constexpr int octave = 1 << 16;
  static constexpr std::uint64_t likeliest = std::uint64_t{1} << octaves;

  static std::uint64_t at(std::uint32_t distance) {
    static constexpr auto coarse = powers_of(0.9972960560854701);  // 2^(-1/256)
    static constexpr auto fine = powers_of(0.9999894234693144);    // 2^(-1/65536)
    const std::uint64_t fraction = std::uint64_t{coarse[(distance >> 8) & 255]} * fine[distance & 255];
    return fraction >> (62 - octaves + distance / octave);
  }
};

}  // namespace detail

/// Chooses tokens from logits. The same options and logits give the same tokens on every platform.
class sampler {
 public:
  explicit sampler(const sampling_options& options = {}) : options_(options), state_(options.seed) {
    require(options.temperature >= 0 && options.temperature < infinity,
            "the temperature must be 0 or a finite positive number, but is ", options.temperature);
    require(options.top_k >= 0, "top_k must be 0 or more, but is ", options.top_k);
    require(options.top_p > 0 && options.top_p <= 1, "top_p must be above 0 and at most 1, but is ", options.top_p);
    require(options.min_p >= 0 && options.min_p <= 1, "min_p must be from 0 to 1, but is ", options.min_p);
  }

  /// Never picks a logit that is NaN or -infinity, and throws if there is no other. Among equal logits the
  /// lowest id ranks first. It allocates only for a vocabulary larger than any before.
  token pick(std::span<const float> logits) {
    const float highest = highest_of(logits);
    require(highest > -infinity, "cannot pick a token: none of the ", logits.size(), " logits is a finite number");
    if (options_.temperature == 0 || highest == infinity)
      return static_cast<token>(std::find(logits.begin(), logits.end(), highest) - logits.begin());

    const std::span<candidate> pool = gather(logits, highest);
    const auto [total, above_min_p] = weigh(pool, highest);
    std::uint64_t kept = above_min_p;
    if (options_.top_p < 1) kept = std::min(kept, reach(pool, share(total, options_.top_p)).mass);
    return reach(pool, 1 + random_below(kept)).id;
  }

 private:
  using weights = detail::token_weights;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr int band_width = weights::octave / 16;

  struct candidate {
    float logit;
    token id;
    std::uint32_t distance;

    bool operator<(const candidate& other) const { return logit != other.logit ? logit > other.logit : id < other.id; }
  };

  struct rank {
    token id;
    std::uint64_t mass;  ///< Of this token and all that rank before it.
  };

  static float highest_of(std::span<const float> logits) {
    std::array<float, 16> lanes{};  // Independent maxima, which compilers vectorise.
    lanes.fill(-infinity);
    for (; logits.size() >= lanes.size(); logits = logits.subspan(lanes.size()))
      for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::max(lanes[i], logits[i]);
    for (const float logit : logits) lanes[0] = std::max(lanes[0], logit);
    return *std::max_element(lanes.begin(), lanes.end());
  }

  static std::uint64_t share(std::uint64_t mass, double fraction) {
    return std::max<std::uint64_t>(1, static_cast<std::uint64_t>(static_cast<double>(mass) * fraction));
  }

  /// The top k, in no order. Whenever 2k have gathered, the better half sets the bar for the rest.
  std::span<candidate> gather(std::span<const float> logits, float highest) {
    if (candidates_.size() < logits.size()) candidates_.resize(logits.size());
    const std::size_t most = options_.top_k == 0 ? logits.size() : static_cast<std::size_t>(options_.top_k);
    candidate* const first = candidates_.data();
    std::size_t count = 0;
    float bar = -infinity;
    for (std::size_t id = 0; id < logits.size() && bar < highest; ++id) {
      if (logits[id] > bar) first[count++] = {logits[id], static_cast<token>(id), 0};
      if (count < 2 * most) continue;
      std::nth_element(first, first + most - 1, first + count);
      count = most;
      bar = first[most - 1].logit;
    }
    if (count > most) std::nth_element(first, first + most - 1, first + count);
    return {first, std::min(count, most)};
  }

  /// Sets the distances and the mass of each band of distances. Returns the total mass, and what `min_p` keeps.
  std::array<std::uint64_t, 2> weigh(std::span<candidate> pool, double highest) {
    constexpr double steps_per_logit = 1.4426950408889634 * weights::octave;
    constexpr double weightless = (weights::octaves + 1.0) * weights::octave;
    const double scale = steps_per_logit / options_.temperature;
    const std::uint64_t least = share(weights::likeliest, options_.min_p);
    std::uint64_t total = 0;
    std::uint64_t above_min_p = 0;
    bands_.fill(0);
    for (candidate& each : pool) {
      each.distance = static_cast<std::uint32_t>(std::min((highest - each.logit) * scale, weightless));
      const std::uint64_t weight = weights::at(each.distance);
      bands_[each.distance / band_width] += weight;
      total += weight;
      above_min_p += weight >= least ? weight : 0;
    }
    return {total, above_min_p};
  }

  /// The token at which the running mass, likeliest first, reaches `goal`. Only one band is searched, by halving.
  rank reach(std::span<candidate> pool, std::uint64_t goal) const {
    std::uint64_t before = 0;
    std::uint32_t band = 0;
    while (before + bands_[band] < goal) before += bands_[band++];
    auto first = pool.begin();
    auto last = std::partition(first, pool.end(), [&](const candidate& c) { return c.distance / band_width == band; });
    while (last - first > 1) {
      const auto middle = first + (last - first) / 2;
      std::nth_element(first, middle, last);
      std::uint64_t through_half = before;
      for (auto each = first; each != middle; ++each) through_half += weights::at(each->distance);
      if (through_half >= goal) {
        last = middle;
      } else {
        first = middle;
        before = through_half;
      }
    }
    return {first->id, before + weights::at(first->distance)};
  }

  /// SplitMix64, since the standard distributions differ between libraries.
  std::uint64_t random_below(std::uint64_t bound) {
    state_ += 0x9E3779B97F4A7C15U;
    std::uint64_t bits = (state_ ^ (state_ >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    const double uniform = static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
    return std::min(bound - 1, static_cast<std::uint64_t>(uniform * static_cast<double>(bound)));
  }

  sampling_options options_;
  std::uint64_t state_;
  std::vector<candidate> candidates_;
  std::array<std::uint64_t, (weights::octaves + 1) * (weights::octave / band_width) + 1> bands_{};
};

}  // namespace tgraph
