#pragma once

#include <tgraph/error.hpp>
#include <tgraph/runtime/settings.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// What rope's settings come to. Pair `i` turns by `turns[e] * stretch[i]` for each position, where `e` is `i` unless
/// sections restart it.
struct rope_table {
  static constexpr int most_dimensions = 1 << 14;

  int dimensions = 0;
  int sections[4] = {};
  float magnitude = 1;
  std::vector<double> turns;
  std::vector<double> stretch;

  rope_table() = default;

  rope_table(const settings& known, std::string_view prefix) {
    const auto key = [&](const char* name) { return concatenate(prefix, ".", name); };
    const double full_turn = 6.283185307179586;
    dimensions = known.count(key("dimension_count"), most_dimensions);
    read_sections(known, key("dimension_sections"));

    const double base = known.number(key("freq_base"), 10000);
    const double factor = known.number(key("scaling.factor"), 0);
    const std::string_view type = known.text(key("scaling.type"), "linear");
    require(base > 0 && factor >= 0, known.source(), ": \"", known.full_key(prefix),
            "\" has a negative base or factor");
    require(type == "none" || type == "linear" || type == "yarn" || type == "longrope", known.source(),
            ": rope scaling of type \"", type, "\" is not supported");
    const double scale = type == "none" || factor == 0 ? 1 : 1 / factor;
    const double extrapolation = known.number(key("scaling.yarn_ext_factor"), type == "yarn" ? 1 : 0);
    magnitude = static_cast<float>(known.number(key("scaling.attn_factor"), 1) *
                                   (extrapolation != 0 ? 1 - 0.1 * log(scale) : 1));

    // YaRN leaves fast pairs alone, stretches slow ones, and blends those between `low` and `high`.
    double low = 0;
    double high = 0;
    if (extrapolation != 0) {
      const double trained = known.number(key("scaling.original_context_length"), known.number("context_length", 4096));
      const auto pair_turning = [&](double times) {
        return dimensions * log(trained / (full_turn * times)) / (2 * log(base));
      };
      low = fmax(0, floor(pair_turning(known.number(key("scaling.yarn_beta_fast"), 32))));
      high = fmin(dimensions - 1, ceil(pair_turning(known.number(key("scaling.yarn_beta_slow"), 1))));
    }
    turns.resize(dimensions);
    stretch.resize(dimensions);
    for (int i = 0; i < dimensions; ++i) {
      const double kept = extrapolation * (1 - fmin(fmax((i - low) / fmax(0.001, high - low), 0), 1));
      turns[i] = pow(base, -2.0 * i / dimensions) / full_turn;
      stretch[i] = scale * (1 - kept) + kept;
    }
  }

  int sectioned_pairs() const { return sections[0] + sections[1] + sections[2] + sections[3]; }

 private:
  void read_sections(const settings& known, const std::string& key) {
    const std::span<const double> sizes = known.numbers(key);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      require(i < 4 && sizes[i] >= 0 && sizes[i] <= most_dimensions, known.source(), ": \"", known.full_key(key),
              "\" should be up to four counts of pairs");
      sections[i] = static_cast<int>(sizes[i]);
    }
  }
};

}  // namespace tgraph::detail
