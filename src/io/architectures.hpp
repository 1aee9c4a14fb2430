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
  every_block,
  on_request,   ///< With "use_sliding_window", the blocks from "max_window_layers" on.
  alternating,  ///< All but every n-th block, with a rope base of their own.
};

struct folder_architecture {
  std::string_view model_type;
  std::string_view gguf_name;
  std::span<const block_tensor> tensors[4];
  std::string_view rope_scalings[3] = {"linear", "yarn"};
  std::string_view activation = "silu";
  window_rule windows = window_rule::every_block;
  bool pairs_rope_rows = false;  ///< GGUF's rope for it takes neighbours as pairs.
  bool partial_rope = false;
  bool qkv_biases = false;  ///< Whatever the config says.
  float norm_offset = 0;    ///< Added to every norm's weights.

  // Fallbacks. For heads, 0 means derived from the other sizes.
  int heads = 32;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;
  int window = 0;
  double epsilon = 1e-6;
  double rope_base = 10'000;
  bool tied = false;
};

// clang-format off
inline constexpr folder_architecture folder_architectures[] = {
    {.model_type = "llama", .gguf_name = "llama",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear", "yarn", "llama3"}, .pairs_rope_rows = true, .context = 2048},
    {.model_type = "mistral", .gguf_name = "llama",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear", "yarn", "llama3"}, .pairs_rope_rows = true,
     .kv_heads = 8, .context = 131'072, .window = 4096},
    {.model_type = "qwen2", .gguf_name = "qwen2",
     .tensors = {attention_tensors, pre_norm_tensors, feed_forward_tensors},
     .windows = window_rule::on_request, .qkv_biases = true, .kv_heads = 32, .context = 32'768, .window = 4096},
    {.model_type = "qwen3", .gguf_name = "qwen3",
     .tensors = {attention_tensors, head_norm_tensors, pre_norm_tensors, feed_forward_tensors},
     .windows = window_rule::on_request, .kv_heads = 32, .head_size = 128, .context = 32'768, .window = 4096},
    {.model_type = "phi3", .gguf_name = "phi3",
     .tensors = {fused_tensors, pre_norm_tensors},
     .rope_scalings = {"longrope"}, .partial_rope = true, .context = 4096, .epsilon = 1e-5},
    {.model_type = "gemma3_text", .gguf_name = "gemma3",
     .tensors = {attention_tensors, head_norm_tensors, sandwich_norm_tensors, feed_forward_tensors},
     .rope_scalings = {"linear"}, .activation = "gelu_pytorch_tanh", .windows = window_rule::alternating,
     .norm_offset = 1, .heads = 8, .kv_heads = 4, .head_size = 256, .context = 131'072, .window = 4096,
     .rope_base = 1'000'000, .tied = true},
};
// clang-format on

}  // namespace tgraph::detail
