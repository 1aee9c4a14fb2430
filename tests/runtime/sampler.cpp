#include <tgraph/sampling/sampler.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <vector>

using namespace tgraph;

namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

std::vector<token> draw(const sampling_options& options, const std::vector<float>& logits, int count) {
  sampler sampler(options);
  std::vector<token> tokens(count);
  for (token& id : tokens) id = sampler.pick(logits);
  return tokens;
}

std::set<token> reached(const sampling_options& options, const std::vector<float>& logits) {
  const std::vector<token> tokens = draw(options, logits, 2000);
  return {tokens.begin(), tokens.end()};
}

/// Samples from the probabilities 0.1, 0.4, 0.2 and 0.3, and allows each count five standard deviations.
void check_odds(const sampling_options& options, const std::vector<double>& odds) {
  constexpr int count = 20'000;
  const auto tokens = draw(options, {std::log(1.F), std::log(4.F), std::log(2.F), std::log(3.F)}, count);
  for (token id = 0; id < 4; ++id) {
    const double chance = odds[id] / std::accumulate(odds.begin(), odds.end(), 0.0);
    const auto seen = static_cast<double>(std::ranges::count(tokens, id));
    CAPTURE(id, seen, chance);
    CHECK(std::abs(seen - count * chance) <= 5 * std::sqrt(count * chance * (1 - chance)));
  }
}

}  // namespace

TEST_CASE("the default sampler takes the first of the likeliest tokens") {
  CHECK(reached({}, {1, 3, 3, 2}) == std::set<token>{1});
  CHECK(reached({.temperature = 1, .top_k = 1}, {1, 3, 3, 2}) == std::set<token>{1});
}

TEST_CASE("the temperature raises probabilities to its inverse") {
  check_odds({.temperature = 1}, {1, 4, 2, 3});
  check_odds({.temperature = 0.5F}, {1, 16, 4, 9});
  check_odds({.temperature = 1e30F}, {1, 1, 1, 1});
  check_odds({.temperature = 1e-30F}, {0, 1, 0, 0});
}

TEST_CASE("each filter keeps the likeliest tokens in proportion") {
  check_odds({.temperature = 1, .top_k = 3}, {0, 4, 2, 3});
  check_odds({.temperature = 1, .top_k = 99}, {1, 4, 2, 3});
  check_odds({.temperature = 1, .top_p = 0.69F}, {0, 4, 0, 3});
  check_odds({.temperature = 1, .top_p = 0.71F}, {0, 4, 2, 3});
  check_odds({.temperature = 1, .min_p = 0.51F}, {0, 4, 0, 3});
  check_odds({.temperature = 1, .min_p = 0.49F}, {0, 4, 2, 3});
}

TEST_CASE("filters see what the settings before them left") {
  check_odds({.temperature = 1, .top_k = 2, .top_p = 0.55F}, {0, 1, 0, 0});
  check_odds({.temperature = 0.5F, .min_p = 0.3F}, {0, 16, 0, 9});
}

TEST_CASE("top_k finds the likeliest of a large vocabulary") {
  std::vector<float> logits(5003);
  std::iota(logits.begin(), logits.end(), 0.F);
  std::shuffle(logits.begin(), logits.end(), std::mt19937(1));
  std::set<token> best;
  for (token id = 0; id < 5003; ++id)
    if (logits[id] >= 5003 - 40) best.insert(id);
  CHECK(reached({.temperature = 1000, .top_k = 40}, logits) == best);
}

TEST_CASE("top_p takes the lowest ids among equals") {
  CHECK(reached({.temperature = 1, .top_p = 0.035F}, std::vector<float>(100, 7)) == std::set<token>{0, 1, 2, 3});
}

// SplitMix64 from 0 begins e220..., 6e78..., 06c4..., f88b..., and among 256 equals the first byte decides.
TEST_CASE("the seed fixes the tokens on every platform") {
  const std::vector<float> equal(256, 0);
  CHECK(draw({.temperature = 1}, equal, 4) == std::vector<token>{0xE2, 0x6E, 0x06, 0xF8});
  CHECK(draw({.temperature = 1, .seed = 1}, equal, 4) != draw({.temperature = 1}, equal, 4));
}

TEST_CASE("masked logits are never picked, and a NaN is an error") {
  CHECK(reached({.temperature = 5}, {-infinity, 0, -infinity, 1}) == std::set<token>{1, 3});
  CHECK(reached({}, {-infinity, -5}) == std::set<token>{1});
  CHECK(reached({.temperature = 1}, {0, infinity}) == std::set<token>{1});
  CHECK_THROWS_AS(draw({}, {not_a_number, -5}, 1), error);
  CHECK_THROWS_AS(draw({}, {-infinity, -infinity}, 1), error);
  CHECK_THROWS_AS(draw({}, {}, 1), error);
}

TEST_CASE("a sampling setting out of range is an error that names it") {
  using Catch::Matchers::ContainsSubstring;
  CHECK_THROWS_WITH(sampler({.temperature = -1}), ContainsSubstring("temperature"));
  CHECK_THROWS_WITH(sampler({.temperature = not_a_number}), ContainsSubstring("temperature"));
  CHECK_THROWS_WITH(sampler({.top_k = -1}), ContainsSubstring("top_k"));
  CHECK_THROWS_WITH(sampler({.top_p = 0}), ContainsSubstring("top_p"));
  CHECK_THROWS_WITH(sampler({.min_p = 2}), ContainsSubstring("min_p"));
}

TEST_CASE("ids past the vocabulary are never picked") {
  CHECK(reached({.temperature = 1, .vocabulary = 2}, {0, 1, 9}) == std::set<token>{0, 1});
}

TEST_CASE("a sampler can go back to an earlier random number") {
  const std::vector<float> equal(256, 0);
  sampler picker({.temperature = 1});
  picker.seek(3);
  CHECK(picker.pick(equal) == 0xF8);
  picker.seek(1);
  CHECK(picker.pick(equal) == 0x6E);
}

TEST_CASE("a user's sampler gets what the filters keep, likeliest first and divided by the temperature") {
  using pairs = std::vector<std::pair<token, float>>;
  const auto given = [](sampling_options options) {
    pairs seen;
    options.choose = [&](std::span<const candidate> kept) {
      for (const candidate& each : kept) seen.emplace_back(each.id, each.logit);
      return kept.back().id;
    };
    const token picked = sampler(options).pick(std::vector<float>{1, 4, -infinity, 3, -200});
    CHECK(picked == seen.back().first);
    return seen;
  };
  CHECK(given({}) == pairs{{1, 4}, {3, 3}, {0, 1}, {4, -200}});
  CHECK(given({.temperature = 2, .top_k = 2}) == pairs{{1, 2}, {3, 1.5F}});
  CHECK(given({.top_p = 0.5F}) == pairs{{1, 4}});
  CHECK(given({.min_p = 0.1F}) == pairs{{1, 4}, {3, 3}});
}

TEST_CASE("penalties, biases and the mask change the logits as transformers and OpenAI define them") {
  std::vector<float> seen(5);
  tgraph::sampling_options options{.repetition_penalty = 2, .presence_penalty = 0.5F, .frequency_penalty = 0.25F};
  options.logit_bias = {{0, 1}, {0, 2}};
  options.mask = [](std::span<const tgraph::token> /*text*/, std::span<std::uint32_t> allowed) { allowed[0] &= ~16U; };
  options.choose = [&](std::span<const tgraph::candidate> kept) {
    for (const auto [id, logit] : kept) seen.at(id) = logit;
    return 2;
  };
  const std::vector<float> logits{4, -4, 4, 4, 4};
  const std::vector<tgraph::token> text{0, 1, 2, 2};
  const auto after_two_picks = [&] {
    tgraph::sampler picker(options);
    for (const std::size_t length : {2, 3, 4}) picker.pick(logits, std::span(text).first(length));
    return seen;
  };
  CHECK(after_two_picks() == std::vector<float>{5, -8, 1, 4, 0});
  options.penalty_window = 1;
  CHECK(after_two_picks() == std::vector<float>{7, -4, 1.25F, 4, 0});
}
