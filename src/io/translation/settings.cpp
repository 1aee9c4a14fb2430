#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../quantised/quantised_folders.hpp"
#include "config_reader.hpp"
#include "translation.hpp"

namespace tgraph::detail {
namespace {

constexpr int max_blocks = 4096;

/// Keys that change the maths and have no translation, each with the value that changes nothing.
constexpr std::pair<std::string_view, std::string_view> neutral_values[] = {
    {"attn_logit_softcapping", "null"},
    {"attention_chunk_size", "null"},
    {"attention_multiplier", "null"},
    {"clip_qkv", "null"},
    {"dual_chunk_attention_config", "null"},
    {"embedding_multiplier", "1"},
    {"final_logit_softcapping", "null"},
    {"is_causal", "true"},
    {"logit_scale", "1"},
    {"logits_scaling", "1"},
    {"no_rope_layers", "null"},
    {"per_layer_config", "{}"},
    {"residual_multiplier", "1"},
    {"rope_interleaved", "false"},
    {"rope_traditional", "false"},
    {"scale_depth", "null"},
    {"scale_emb", "1"},
    {"use_bidirectional_attention", "false"},
};

const folder_format& find_architecture(const config& file, std::span<const folder_format> own_formats) {
  const std::string type = file.text("model_type");
  std::vector<std::span<const folder_format>> lists = stock_folder_formats();
  lists.insert(lists.begin(), own_formats);
  for (const std::span<const folder_format> list : lists)
    for (const folder_format& architecture : list)
      if (!architecture.telling_key.empty() && file.has(architecture.telling_key) && architecture.model_type == type)
        return architecture;

  std::string known;
  const folder_format* wrapped = nullptr;
  for (const std::span<const folder_format> list : lists)
    for (const folder_format& architecture : list) {
      if (!architecture.telling_key.empty()) continue;
      if (architecture.model_type == type) return architecture;
      if (!type.empty() && architecture.multimodal_type == type &&
          (wrapped == nullptr || file.section("text_config").text("model_type", "") == architecture.model_type) &&
          (wrapped == nullptr || wrapped->model_type != architecture.model_type))
        wrapped = &architecture;
      for (const std::string_view name : {architecture.model_type, architecture.multimodal_type})
        if (!name.empty() && !known.ends_with(concatenate(" ", name)))
          known.append(known.empty() ? "" : ", ").append(name);
    }
  if (wrapped != nullptr) return *wrapped;
  file.refuse("model_type", concatenate("the supported architectures are ", known));
}

void reject_untranslated(const config& settings, const folder_format& architecture) {
  const auto is_own = [&](std::string_view key) { return std::ranges::count(architecture.own_keys, key) > 0; };
  for (const auto& [key, value] : neutral_values)
    if (!is_own(key) && std::ranges::count(architecture.settings, key, &folder_setting::config_key) == 0)
      settings.allow_only(key, value);
  if (settings.has("quantization"))
    settings.refuse("quantization", "MLX folders are not supported. Use the original, or a GGUF file.");
  if (settings.section("auto_map").has("AutoModelForCausalLM") && !architecture.ignores_own_code)
    settings.refuse("auto_map", "a model that brings its own code is not supported");

  settings.allow_only(architecture.activation_key, concatenate("\"", architecture.activation, "\""));
  if (architecture.implied_query_scalar == nullptr) settings.allow_only("query_pre_attn_scalar", "null");
}

void translate_sizes(translation& result) {
  const config& settings = result.settings;
  const folder_format& fallback = *result.architecture;
  result.width = settings.count("hidden_size");
  result.blocks = settings.count("num_hidden_layers");
  if (result.blocks > max_blocks) settings.refuse("num_hidden_layers", concatenate("the limit is ", max_blocks));

  result.heads = settings.count("num_attention_heads", fallback.heads);
  const bool ungrouped = fallback.kv_heads == 0 || settings.is_null("num_key_value_heads");
  result.kv_heads = settings.count("num_key_value_heads", ungrouped ? result.heads : fallback.kv_heads);
  if (result.heads % result.kv_heads != 0)
    settings.refuse("num_key_value_heads", concatenate("it should divide the ", result.heads, " attention heads"));

  result.head_size =
      settings.count("head_dim", fallback.head_size != 0 ? fallback.head_size : result.width / result.heads);
  if (result.head_size == 0 || result.head_size % 2 != 0 || result.head_size > max_head_size)
    settings.refuse("head_dim", concatenate("the head size, ", result.head_size, ", should be even, from 2 to 2^16"));
  result.context = settings.count("max_position_embeddings", fallback.context);

  result.set("block_count", result.blocks);
  result.set("context_length", result.context);
  result.set("embedding_length", result.width);
  if ((!fallback.has_experts() && fallback.translate == nullptr) || settings.has("intermediate_size"))
    result.set("feed_forward_length", settings.count("intermediate_size"));
  result.set("attention.head_count", result.heads);
  result.set("attention.head_count_kv", result.kv_heads);
  result.set("attention.key_length", result.head_size);
  result.set("attention.value_length", result.head_size);
  result.set("attention.layer_norm_rms_epsilon", settings.positive("rms_norm_eps", fallback.epsilon));
}

/// For each block, whether it has the window.
std::vector<bool> windowed_blocks(const translation& result) {
  const config& settings = result.settings;
  const window_rule rule = result.architecture->windows;
  const bool is_on_request = rule == window_rule::every_layer_on_request || rule == window_rule::late_layers_on_request;
  const bool is_on = rule != window_rule::nothing && (!is_on_request || settings.flag("use_sliding_window", false));
  std::vector<bool> windowed(result.blocks, is_on);
  if (!is_on || rule == window_rule::every_layer || rule == window_rule::every_layer_on_request) return windowed;
  if (settings.has("layer_types")) return blocks_of_type(result, "sliding_attention");

  for (int block = 0; block < result.blocks; ++block) {
    if (rule == window_rule::late_layers_on_request)
      windowed[block] = block >= settings.count("max_window_layers", 28, 0);
    if (rule == window_rule::alternating)
      windowed[block] = (block + 1) % settings.count("sliding_window_pattern", 6) != 0;
  }
  return windowed;
}

void translate_window(translation& result) {
  const config& settings = result.settings;
  const folder_format& architecture = *result.architecture;
  const std::vector<bool> windowed = windowed_blocks(result);
  if (std::find(windowed.begin(), windowed.end(), true) == windowed.end()) return;

  const bool has_size =
      settings.has("sliding_window") || (!settings.is_null("sliding_window") && architecture.window != 0);
  if (!has_size && architecture.windows != window_rule::alternating) return;  // Those layers still have their own rope.
  result.set("attention.sliding_window",
             has_size ? settings.count("sliding_window", architecture.window) : result.context);
  if (const int interval = full_attention_interval(windowed); interval != 0) {
    result.set("attention.sliding_window_pattern", interval);
  } else {
    result.set_list("attention.sliding_window_pattern", {windowed.begin(), windowed.end()});
  }
}

void translate_scales(translation& result) {
  const config& settings = result.settings;
  const folder_format& architecture = *result.architecture;
  for (const auto& [from, to, fallback] : architecture.settings)
    if (fallback != 0 || settings.has(from)) result.set(to, settings.positive(from, fallback));

  if (architecture.implied_query_scalar == nullptr) return;
  const double implied = architecture.implied_query_scalar(result.blocks, result.width, result.heads, result.head_size);
  result.query_gain =
      static_cast<float>(std::sqrt(implied / settings.positive("query_pre_attn_scalar", architecture.query_scalar)));
}

}  // namespace

std::vector<bool> blocks_of_type(const translation& result, std::string_view type) {
  const config& settings = result.settings;
  if (!settings.has("layer_types")) return {};
  std::vector<bool> matches;
  for (const std::string& listed : settings.texts("layer_types")) {
    if (listed != type && listed != "full_attention" && !result.is_own_key(listed))
      settings.refuse("layer_types", concatenate("only full_attention and ", type, " are supported"));
    matches.push_back(listed == type);
  }
  if (std::ssize(matches) != result.blocks) settings.refuse("layer_types", "it should have one entry for each layer");
  return matches;
}

int full_attention_interval(const std::vector<bool>& others) {
  const auto period = static_cast<std::size_t>(std::find(others.begin(), others.end(), false) - others.begin()) + 1;
  for (std::size_t block = 0; block < others.size(); ++block)
    if (others[block] != ((block + 1) % period != 0)) return 0;
  return static_cast<int>(period);
}

void translate_decoder(translation& result) {
  translate_sizes(result);
  translate_window(result);
  translate_rope(result);
  if (result.architecture->is_hybrid()) translate_delta_net_settings(result);
  if (result.architecture->has_experts()) translate_expert_settings(result);
  translate_scales(result);
}

translation translate_config(const config& file, std::span<const folder_format> own_formats) {
  const folder_format& architecture = find_architecture(file, own_formats);
  const bool is_multimodal = file.text("model_type") == architecture.multimodal_type;
  translation result{is_multimodal ? file.section("text_config") : file, &architecture};
  if (is_multimodal) reject_untranslated(file, architecture);
  reject_untranslated(result.settings, architecture);
  const config& owner = file.has("quantization_config") ? file : result.settings;
  if (owner.has("quantization_config") && !result.is_own_key("quantization_config"))
    check_quantisation(result.quantisation.emplace(owner.section("quantization_config")));

  result.model.source = file.source();
  result.model.set("general.architecture", architecture.gguf_name);
  result.tied = file.flag("tie_word_embeddings", result.settings.flag("tie_word_embeddings", architecture.tied));
  config_reader reader(result);
  architecture.translate != nullptr ? architecture.translate(reader) : translate_decoder(result);
  result.blocks = settings(result.model).layers();
  result.recurrent.resize(result.blocks);
  return result;
}

}  // namespace tgraph::detail
