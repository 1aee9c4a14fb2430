#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "translation.hpp"

namespace tgraph::detail {
namespace {

/// One set of rope settings, whichever way the config spells them.
struct rope_settings {
  config parameters;
  double base;
  int dimensions;
  bool has_sections = false;
  std::span<const std::string_view> translated_elsewhere{};

  /// An unknown rope key is taken to matter.
  void allow_keys(std::initializer_list<std::string_view> own) const {
    constexpr std::string_view shared[] = {
        "rope_type", "type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings", "finetuned"};
    for (const std::string& key : parameters.keys()) {
      if (has_sections && (key == "mrope_section" || key == "mrope_interleaved")) continue;
      if (std::ranges::count(translated_elsewhere, key) > 0) continue;
      if (std::ranges::find(shared, key) == std::end(shared) && std::ranges::find(own, key) == own.end())
        parameters.refuse(key, "that setting is not supported with this kind of rope");
    }
  }

  std::string_view type_key() const { return parameters.has("rope_type") ? "rope_type" : "type"; }
  std::string type() const { return parameters.text(type_key(), "default"); }
};

int original_context(const translation& result, const rope_settings& rope) {
  constexpr std::string_view key = "original_max_position_embeddings";
  return result.settings.count(key, rope.parameters.count(key, result.context, 2), 2);
}

void translate_linear(translation& result, const rope_settings& rope) {
  rope.allow_keys({"factor"});
  result.set("rope.scaling.type", "linear");
  result.set("rope.scaling.factor", rope.parameters.positive("factor"));
}

void translate_yarn(translation& result, const rope_settings& rope) {
  const config& parameters = rope.parameters;
  rope.allow_keys({"factor", "attention_factor", "mscale", "mscale_all_dim", "beta_fast", "beta_slow", "truncate"});
  result.set("rope.scaling.yarn_beta_fast", parameters.positive("beta_fast", 32));
  result.set("rope.scaling.yarn_beta_slow", parameters.positive("beta_slow", 1));
  result.set("rope.scaling.yarn_truncate", parameters.flag("truncate", true) ? 1 : 0);

  const int original = original_context(result, rope);
  const double factor = parameters.positive("factor", static_cast<double>(result.context) / original);
  if (factor < 1) parameters.refuse("factor", "it should be at least 1");
  const auto magnitude = [&](double weight) { return 1 + 0.1 * weight * std::log(factor); };
  const double implied =
      parameters.has("mscale") && parameters.has("mscale_all_dim")
          ? magnitude(parameters.positive("mscale")) / magnitude(parameters.positive("mscale_all_dim"))
          : magnitude(1);

  result.set("rope.scaling.type", "yarn");
  result.set("rope.scaling.factor", factor);
  result.set("rope.scaling.original_context_length", original);
  // The config gives the whole multiplier, but GGUF's comes on top of YaRN's usual one.
  result.set("rope.scaling.attn_factor", parameters.positive("attention_factor", implied) / magnitude(1));
}

/// Pairs that turned few times over the original context are slowed by `factor`, those that turned often are left
/// alone, and those between are blended.
void translate_llama3(translation& result, const rope_settings& rope) {
  rope.allow_keys({"factor", "low_freq_factor", "high_freq_factor"});
  const double factor = rope.parameters.positive("factor");
  const double few = rope.parameters.positive("low_freq_factor");
  const double often = rope.parameters.positive("high_freq_factor");
  if (often < few) rope.parameters.refuse("high_freq_factor", "it should be at least low_freq_factor");

  const int original = original_context(result, rope);
  std::vector<float> divisors;
  for (int pair = 0; pair < rope.dimensions / 2; ++pair) {
    const double turns = original * std::pow(rope.base, -2.0 * pair / rope.dimensions) / (2 * std::numbers::pi);
    const double kept = turns >= often ? 1 : std::max(0.0, turns - few) / std::max(often - few, 1e-30);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  result.add_floats("rope_freqs.weight", divisors);
}

void translate_longrope(translation& result, const rope_settings& rope) {
  rope.allow_keys({"factor", "attention_factor", "short_factor", "long_factor"});
  for (const std::string_view length : {"short", "long"}) {
    const std::string key = concatenate(length, "_factor");
    const std::vector<float> divisors = rope.parameters.positives(key);
    if (std::ssize(divisors) != rope.dimensions / 2)
      rope.parameters.refuse(key, concatenate("it should have ", rope.dimensions / 2, " entries"));
    result.add_floats(concatenate("rope_factors_", length, ".weight"), divisors);
  }

  const int original = original_context(result, rope);
  const double factor = rope.parameters.positive("factor", static_cast<double>(result.context) / original);
  const double implied = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original));
  result.set("rope.scaling.original_context_length", original);
  result.set("rope.scaling.attn_factor", rope.parameters.positive("attention_factor", implied));
}

void translate_scaling(translation& result, const rope_settings& rope) {
  const folder_format& architecture = *result.architecture;
  std::string type = rope.type();
  const bool has_only_longrope = architecture.rope_scalings[0] == "longrope" && architecture.rope_scalings[1].empty();
  if (has_only_longrope && (type == "su" || type == "yarn")) type = "longrope";  // Its early names.

  if (type == "default") {
    rope.allow_keys({});
  } else if (type.empty() || std::ranges::count(architecture.rope_scalings, type) == 0) {
    rope.parameters.refuse(rope.type_key(), concatenate("that is not supported for ", architecture.model_type));
  } else if (type == "linear") {
    translate_linear(result, rope);
  } else if (type == "yarn") {
    translate_yarn(result, rope);
  } else if (type == "proportional") {
    rope.allow_keys({});
    result.set("rope.turned_share", rope.parameters.positive("partial_rotary_factor", 1));
  } else if (type == "llama3") {
    translate_llama3(result, rope);
  } else {
    translate_longrope(result, rope);
  }
}

int rotated_dimensions(const translation& result, const config& parameters) {
  constexpr std::string_view key = "partial_rotary_factor";
  if (parameters.text("rope_type", "") == "proportional") return result.head_size;  // It pairs them all, and turns few.
  const config& holder = parameters.has(key) ? parameters : result.settings;
  if (!result.architecture->partial_rope) holder.allow_only(key, "1");
  const double share = holder.positive(key, result.architecture->rotated_share);
  const int dimensions = share > 1 ? 0 : static_cast<int>(result.head_size * share);
  if (dimensions == 0 || dimensions % 2 != 0) holder.refuse(key, "it should select whole pairs of a head's values");
  return dimensions;
}

void translate_window_rope(translation& result, const config& parameters) {
  const double base = parameters.positive("rope_theta", result.settings.positive("rope_local_base_freq", 10'000));
  const rope_settings rope{parameters, base, rotated_dimensions(result, parameters)};
  if (rope.type() != "default") parameters.refuse(rope.type_key(), "sliding-window layers cannot be scaled");
  rope.allow_keys({});
  result.set("rope.freq_base_swa", base);
}

/// Text has the same position on all three axes, so the config's sections make no difference in transformers. In GGUF
/// any but an even deal, which the released models have, would leave some pairs to a fourth axis that stays at 0.
void set_sections(translation& result, int pairs) {
  std::vector<double> sections(4);
  for (int pair = 0; pair < pairs; ++pair) ++sections[pair % 3];
  result.set_list("rope.dimension_sections", sections);
}

}  // namespace

config rope_section(const translation& result) {
  // People add "rope_scaling" by hand to lengthen the context, so it wins over the newer spelling.
  if (config older = result.settings.section("rope_scaling"); !older.keys().empty()) return older;
  const config current = result.settings.section("rope_parameters");
  if (current.has("compress")) return current.section("compress");  // DeepSeek-4 scales no other.
  return result.architecture->windows == window_rule::alternating ? current.section("full_attention") : current;
}

void translate_rope(translation& result) {
  const config& settings = result.settings;
  config current = settings.section("rope_parameters");
  double base = settings.positive("rope_theta", result.architecture->rope_base);
  if (result.architecture->windows == window_rule::alternating) {
    for (const std::string& key : current.keys())
      if (key != "full_attention" && key != "sliding_attention") current.refuse(key, "that is not a layer type");
    translate_window_rope(result, current.section("sliding_attention"));
    current = current.section("full_attention");
  }
  base = current.positive("rope_theta", base);

  const config parameters = rope_section(result);
  const rope_settings rope{parameters, parameters.positive("rope_theta", base), rotated_dimensions(result, parameters),
                           result.architecture->rope_sections, result.architecture->own_keys};
  result.set("rope.freq_base", rope.base);
  result.set("rope.dimension_count", rope.dimensions);
  if (rope.has_sections) set_sections(result, rope.dimensions / 2);
  translate_scaling(result, rope);
}

}  // namespace tgraph::detail
