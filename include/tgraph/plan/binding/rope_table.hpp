#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/ops/rope_settings.hpp>
#include <tgraph/plan/views.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// What rope's settings come to: `dimensions` pairs for the modes with one position, and as many again for each other
/// mode if there are sections.
struct rope_table {
  static constexpr int most_dimensions = 1 << 14;

  int dimensions = 0;
  int sections[4] = {};
  float magnitude = 1;
  int short_limit = 1 << 30;  ///< The longest sequence that takes LongRoPE's short factors.
  std::vector<rope_pair> pairs;

  rope_table() = default;

  rope_table(const settings& known, std::string_view prefix) {
    const auto key = [&](const char* name) { return concatenate(prefix, ".", name); };

    dimensions = known.count(key("dimension_count"), most_dimensions);
    read_sections(known, key("dimension_sections"));

    const double base = known.number(key("freq_base"), 10000);
    const double factor = known.number(key("scaling.factor"), 0);
    const std::string_view type = known.text(key("scaling.type"), "linear");
    require(base > 0 && factor >= 0, known.source(), ": \"", known.full_key(prefix),
            "\" has a negative base or factor");
    require(type == "none" || type == "linear" || type == "yarn" || type == "longrope", known.source(),
            ": rope scaling of type \"", type, "\" is not supported");
    const double usual_extrapolation = type == "yarn" ? 1 : 0;
    const double extrapolation = known.number(key("scaling.yarn_ext_factor"), -1);  // Negative if it is not set.
    const double original = known.number(key("scaling.original_context_length"), known.number("context_length", 4096));
    const rope_curve curve({.dimensions = dimensions,
                            .base = base,
                            .scale = type == "none" || factor == 0 ? 1 : 1 / factor,
                            .extrapolation = extrapolation >= 0 ? extrapolation : usual_extrapolation,
                            .original_context = original,
                            .fast_turns = known.number(key("scaling.yarn_beta_fast"), 32),
                            .slow_turns = known.number(key("scaling.yarn_beta_slow"), 1),
                            .truncates = known.number(key("scaling.yarn_truncate"), 1) != 0});
    const double stated = type == "yarn" ? known.number(key("scaling.yarn_attn_factor"), 0) : 0;
    magnitude = static_cast<float>(known.number(key("scaling.attn_factor"), 1) * choose_magnitude(curve, stated));

    short_factors_ = read_factors(known, key("scaling.short_factors"));
    long_factors_ = read_factors(known, key("scaling.long_factors"));
    if (long_factors_ != short_factors_) short_limit = static_cast<int>(fmin(fmax(original, 0), short_limit));
    add_pairs<rope_mode::neox>(curve);
    if (sectioned_pairs() == 0) return;
    add_pairs<rope_mode::sections>(curve);
    add_pairs<rope_mode::interleaved>(curve);
    add_pairs<rope_mode::vision>(curve);
  }

  int sectioned_pairs() const { return sections[0] + sections[1] + sections[2] + sections[3]; }

 private:
  /// llama.cpp's converter writes two keys of a config as one. transformers puts "attention_factor" in place of YaRN's
  /// own magnitude, and ignores "attn_factor", which configs use to cancel it.
  static double choose_magnitude(const rope_curve& curve, double stated) {
    return stated <= 0 || fabs(stated * curve.magnitude - 1) < 1e-5 ? curve.magnitude : stated;
  }

  template <rope_mode Mode> void add_pairs(const rope_curve& curve) {
    for (int pair = 0; pair < dimensions; ++pair) {
      const auto [axis, exponent] = axis_of<Mode>(pair, sections);
      pairs.push_back({curve.turns(exponent) * curve.stretch(pair) / short_factors_[pair], axis,
                       static_cast<float>(long_factors_[pair] / short_factors_[pair])});
    }
  }

  /// A divisor for each pair's frequency, which is 1 where the file has none.
  std::vector<double> read_factors(const settings& known, const std::string& key) const {
    const std::span<const double> given = known.numbers(key);
    std::vector<double> factors(given.begin(), given.end());
    for (const double factor : factors)
      require(factor > 1e-15 && factor < 1e15, known.source(), ": \"", known.full_key(key), "\" holds ", factor,
              ", but should hold positive factors");
    factors.resize(dimensions, 1);
    return factors;
  }

  void read_sections(const settings& known, const std::string& key) {
    const std::span<const double> sizes = known.numbers(key);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      require(i < 4 && sizes[i] >= 0 && sizes[i] <= most_dimensions, known.source(), ": \"", known.full_key(key),
              "\" should be up to four counts of pairs");
      sections[i] = static_cast<int>(sizes[i]);
    }
  }

  std::vector<double> short_factors_;
  std::vector<double> long_factors_;
};

}  // namespace tgraph::detail
