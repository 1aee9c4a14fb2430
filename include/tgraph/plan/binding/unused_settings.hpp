#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/plan/binding/unused_tensors.hpp>

#include <span>
#include <string>
#include <string_view>

// Which GGUF settings change the maths, so that a model must either read them or refuse them. Keys lack the
// architecture's prefix, and one that ends in * stands for all that start so.
namespace tgraph::detail {

// clang-format off
/// These matter unless they are 0, which is how GGUF says "none".
inline constexpr std::string_view keys_that_matter[] = {
    "activation.*", "adapters.*", "attention.*", "attn_*", "expert*", "final_logit_*", "hidden_activation", "hrm.*",
    "hyper_connection.*", "loop.*", "moe_*", "post_norm_epsilon", "rescale_every_n_layers", "rope.*", "router_*",
    "ssm.*", "swiglu_clamp*", "swin_norm", "use_parallel_residual"};

/// These matter unless they are 0 or 1.
inline constexpr std::string_view factor_keys[] = {
    "attention.output_scale", "attention.value_scale", "embedding_scale", "expert_gating_func", "expert_group_count",
    "expert_group_used_count", "expert_weights_scale", "logit_scale", "num_loops", "residual_scale", "rope.freq_scale"};

/// These matter unless they are true.
inline constexpr std::string_view keys_taken_as_true[] = {
    "attention.causal", "attention.rope_pattern", "expert_weights_norm", "norm_top_k_prob"};

/// These are followed, though no graph has them as a number.
inline constexpr std::string_view followed_keys[] = {
    // By `rope_table`.
    "rope.dimension_count", "rope.dimension_sections", "rope.freq_base", "rope.scaling.attn_factor",
    "rope.scaling.factor", "rope.scaling.long_factors", "rope.scaling.original_context_length",
    "rope.scaling.short_factors", "rope.scaling.type", "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_beta_*",
    "rope.scaling.yarn_ext_factor", "rope.scaling.yarn_truncate",
    // By `prepare`.
    "attention.key_length_swa", "attention.recurrent_layers", "attention.sliding_window_pattern",
    "rope.dimension_count_swa", "rope.freq_base_swa", "attention.compress_rope_freq_base", "hyper_connection.low_rank", "ssm.is_grouped", "ssm.rounds",
    "ssm.v_head_reordered",
    // The tensors have these sizes too.
    "attention.head_count", "attention.head_count_kv", "attention.indexer.head_count", "attention.key_length", "attention.output_lora_rank", "attention.output_group_count",
    "attention.q_lora_rank",
    "attention.value_length*",
    "expert_count", "expert_feed_forward_length", "expert_shared_*", "expert_used_count", "ssm.conv_kernel",
    "ssm.group_count", "ssm.inner_size", "ssm.state_size", "ssm.time_step_rank",
    // These make no difference to text.
    "attention.layer_norm_epsilon", "rope.mrope_*", "rope.scaling.finetuned"};
// clang-format on

inline bool is_listed(std::string_view key, std::span<const std::string_view> list) {
  for (const std::string_view entry : list)
    if (entry.ends_with('*') ? key.starts_with(entry.substr(0, entry.size() - 1)) : key == entry) return true;
  return false;
}

inline bool can_be_ignored(std::string_view key, const metadata_value& value) {
  const auto is_only = [&](double one, double other) {
    for (const double number : value.numbers)
      if (number != one && number != other) return false;
    return value.strings.empty();
  };
  if (key == "rope.section_order") return value.strings.size() == 1 && value.strings[0] == "tyxz";
  if (is_listed(key, keys_taken_as_true)) return is_only(1, 1);
  if (is_listed(key, factor_keys)) return is_only(0, 1);
  return is_only(0, 0) || !is_listed(key, keys_that_matter) || is_listed(key, followed_keys);
}

[[noreturn]] inline void refuse_setting(const checkpoint& file, std::string_view key, const metadata_value& value) {
  const std::string shown = value.strings.size() == 1   ? in_quotes(value.strings[0])
                            : value.numbers.size() == 1 ? concatenate(value.numbers[0])
                                                        : "a list";
  fail(error_kind::bad_file, file.source, ": the setting ", in_quotes(key), " is ", shown,
       ", which changes the maths in a way that is not supported");
}

inline void refuse_unused_settings(const checkpoint& file, const used_names& used) {
  const std::string prefix = concatenate(file.text("general.architecture"), ".");
  for (const auto& [key, value] : file.metadata) {
    const bool matters = key.starts_with(prefix) ? !can_be_ignored(std::string_view(key).substr(prefix.size()), value)
                                                 : key.starts_with("prism.hadamard.");  // The weights are rotated.
    if (matters && !used.contains(key)) refuse_setting(file, key, value);
  }
}

}  // namespace tgraph::detail
