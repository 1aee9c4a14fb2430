#pragma once

#include <tgraph/base/portability.hpp>

#include <cstdint>
#include <vector>

namespace tgraph::testing {

/// SplitMix64. Unlike <random>, it works at compile time and gives the same numbers everywhere.
class random_numbers {
 public:
  constexpr explicit random_numbers(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint32_t next() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return static_cast<std::uint32_t>(mixed >> 32);
  }
  constexpr int below(int limit) { return static_cast<int>(next() % static_cast<std::uint32_t>(limit)); }
  constexpr float fraction() { return static_cast<float>(next() >> 8) * 0x1p-24F; }

  /// Uniform, with mean 0 and variance 1.
  constexpr float centred() { return (fraction() - 0.5F) * 3.4641F; }

 private:
  std::uint64_t state_;
};

inline std::vector<token> random_tokens(int count, int vocabulary, std::uint64_t seed = 1) {
  random_numbers random(seed);
  std::vector<token> tokens(count);
  for (token& each : tokens) each = random.below(vocabulary);
  return tokens;
}

inline std::vector<token> operator+(std::vector<token> first, const std::vector<token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tgraph::testing
