#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// How each supported transformers model type differs from the others. The fallbacks are transformers' own, since a
// config.json may leave out any value that equals them.
namespace tgraph::detail {

/// A tensor of every block, without its ending.
struct block_tensor {
  enum class kind : std::uint8_t {
    norm,
    query,
    key,
    value,
    attention_output,
    feed_forward,
    fused,  ///< Several matrices in one, never with a bias.
  };
  std::string_view folder_name;
  std::string_view gguf_name;
  kind role;
};

inline constexpr block_tensor attention_tensors[] = {
    {"input_layernorm", "attn_norm", block_tensor::kind::norm},
    {"self_attn.q_proj", "attn_q", block_tensor::kind::query},
    {"self_attn.k_proj", "attn_k", block_tensor::kind::key},
    {"self_attn.v_proj", "attn_v", block_tensor::kind::value},
    {"self_attn.o_proj", "attn_output", block_tensor::kind::attention_output},
};

inline constexpr block_tensor head_norm_tensors[] = {
    {"self_attn.q_norm", "attn_q_norm", block_tensor::kind::norm},
    {"self_attn.k_norm", "attn_k_norm", block_tensor::kind::norm},
};

inline constexpr block_tensor feed_forward_tensors[] = {
    {"mlp.gate_proj", "ffn_gate", block_tensor::kind::feed_forward},
    {"mlp.up_proj", "ffn_up", block_tensor::kind::feed_forward},
    {"mlp.down_proj", "ffn_down", block_tensor::kind::feed_forward},
};

inline constexpr block_tensor pre_norm_tensors[] = {
    {"post_attention_layernorm", "ffn_norm", block_tensor::kind::norm},
};

/// The same norm, under the name that GGUF gives it in models with delta nets.
inline constexpr block_tensor hybrid_norm_tensors[] = {
    {"post_attention_layernorm", "post_attention_norm", block_tensor::kind::norm},
};

inline constexpr block_tensor sandwich_norm_tensors[] = {
    {"post_attention_layernorm", "post_attention_norm", block_tensor::kind::norm},
    {"pre_feedforward_layernorm", "ffn_norm", block_tensor::kind::norm},
    {"post_feedforward_layernorm", "post_ffw_norm", block_tensor::kind::norm},
};

inline constexpr block_tensor fused_tensors[] = {
    {"input_layernorm", "attn_norm", block_tensor::kind::norm},
    {"self_attn.qkv_proj", "attn_qkv", block_tensor::kind::fused},
    {"self_attn.o_proj", "attn_output", block_tensor::kind::attention_output},
    {"mlp.gate_up_proj", "ffn_up", block_tensor::kind::fused},
    {"mlp.down_proj", "ffn_down", block_tensor::kind::feed_forward},
};

/// What a config's "sliding_window" applies to.
enum class window_rule : std::uint8_t {
  nothing,
  every_block,
  listed_blocks,           ///< Those that "layer_types" lists, or else all.
  every_block_on_request,  ///< With "use_sliding_window".
  late_blocks_on_request,  ///< With "use_sliding_window", the blocks from "max_window_layers" on.
  alternating,             ///< All but every n-th block, with a rope base of their own.
};

/// How a folder stores a delta net's input projections.
enum class delta_net_form : std::uint8_t {
  none,
  fused,  ///< In two matrices, key head by key head.
  split,  ///< In four.
};

struct expert_fallbacks {
  int count = 0;  ///< 0 for a dense model.
  int used = 0;
  int width = 0;
  int shared_width = 0;  ///< 0 if there is no shared expert.
  bool normalises = true;
};

struct folder_architecture {
  std::string_view model_type;
  std::string_view multimodal_type{};  ///< That of a model which has this one as its "text_config".
  std::string_view gguf_name;
  std::span<const block_tensor> tensors[4];
  std::string_view rope_scalings[3] = {"linear", "yarn"};
  std::string_view activation = "silu";
  window_rule windows = window_rule::every_block;
  delta_net_form delta_nets = delta_net_form::none;
  bool pairs_rope_rows = false;  ///< GGUF's rope for it takes neighbours as pairs.
  bool partial_rope = false;
  bool rope_sections = false;  ///< Rope has axes for images.
  bool qkv_biases = false;     ///< Whatever the config says.
  float norm_offset = 0;       ///< Added to every norm's weights.

  // Fallbacks. For heads, 0 means derived from the other sizes.
  int heads = 32;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;
  int window = 0;
  double epsilon = 1e-6;
  double rope_base = 10'000;
  double rotated_share = 1;
  bool tied = false;
  expert_fallbacks experts{};

  constexpr bool has_experts() const { return experts.count != 0; }

  /// Delta nets among gated attention, and perhaps a prediction block.
  constexpr bool is_hybrid() const { return delta_nets != delta_net_form::none; }
};

// clang-format off
inline constexpr folder_architecture folder_architectures[] = {
    {.model_type = "llama", .gguf_name = "llama",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear", "yarn", "llama3"}, .windows = window_rule::nothing, .pairs_rope_rows = true,
     .context = 2048},
    {.model_type = "mistral", .gguf_name = "llama",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear", "yarn", "llama3"}, .windows = window_rule::listed_blocks, .pairs_rope_rows = true,
     .kv_heads = 8, .context = 131'072, .window = 4096},
    {.model_type = "qwen2", .gguf_name = "qwen2",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .windows = window_rule::late_blocks_on_request, .qkv_biases = true,
     .kv_heads = 32, .context = 32'768, .window = 4096},
    {.model_type = "qwen3", .gguf_name = "qwen3",
     .tensors = {attention_tensors, head_norm_tensors, pre_norm_tensors, feed_forward_tensors},
     .windows = window_rule::late_blocks_on_request, .kv_heads = 32, .head_size = 128, .context = 32'768, .window = 4096},
    {.model_type = "qwen3_moe", .gguf_name = "qwen3moe",
     .tensors = {attention_tensors, head_norm_tensors, pre_norm_tensors},
     .windows = window_rule::every_block_on_request, .kv_heads = 4, .context = 32'768, .window = 4096,
     .experts = {.count = 128, .used = 8, .width = 768, .normalises = false}},
    {.model_type = "qwen3_next", .gguf_name = "qwen3next",
     .tensors = {attention_tensors, head_norm_tensors, hybrid_norm_tensors},
     .windows = window_rule::nothing, .delta_nets = delta_net_form::fused, .partial_rope = true,
     .norm_offset = 1, .heads = 16, .kv_heads = 2, .head_size = 256, .context = 32'768, .rotated_share = 0.25,
     .experts = {.count = 512, .used = 10, .width = 512, .shared_width = 512}},
    {.model_type = "qwen3_5_text", .multimodal_type = "qwen3_5", .gguf_name = "qwen35",
     .tensors = {attention_tensors, head_norm_tensors, hybrid_norm_tensors, feed_forward_tensors},
     .windows = window_rule::nothing, .delta_nets = delta_net_form::split, .partial_rope = true, .rope_sections = true,
     .norm_offset = 1, .heads = 16, .kv_heads = 4, .head_size = 256, .context = 32'768, .rotated_share = 0.25},
    {.model_type = "qwen3_5_moe_text", .multimodal_type = "qwen3_5_moe", .gguf_name = "qwen35moe",
     .tensors = {attention_tensors, head_norm_tensors, hybrid_norm_tensors},
     .windows = window_rule::nothing, .delta_nets = delta_net_form::split, .partial_rope = true, .rope_sections = true,
     .norm_offset = 1, .heads = 16, .kv_heads = 2, .head_size = 256, .context = 32'768, .rotated_share = 0.25,
     .experts = {.count = 256, .used = 8, .width = 512, .shared_width = 512}},
    {.model_type = "phi3", .gguf_name = "phi3",
     .tensors = {fused_tensors, pre_norm_tensors},
     .rope_scalings = {"longrope"}, .partial_rope = true, .context = 4096, .epsilon = 1e-5},
    {.model_type = "gemma3_text", .multimodal_type = "gemma3", .gguf_name = "gemma3",
     .tensors = {attention_tensors, head_norm_tensors, sandwich_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear"}, .activation = "gelu_pytorch_tanh", .windows = window_rule::alternating,
     .norm_offset = 1, .heads = 8, .kv_heads = 4, .head_size = 256, .context = 131'072, .window = 4096,
     .rope_base = 1'000'000, .tied = true},
};
// clang-format on

}  // namespace tgraph::detail
