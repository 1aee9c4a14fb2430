#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tgraph {

/// A tensor of every layer, by its names in a Hugging Face folder and in GGUF, both without their endings.
struct layer_tensor {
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

/// The groups of tensors that many architectures have.
namespace layer_tensors {

inline constexpr layer_tensor attention[] = {
    {"input_layernorm", "attn_norm", layer_tensor::kind::norm},
    {"self_attn.q_proj", "attn_q", layer_tensor::kind::query},
    {"self_attn.k_proj", "attn_k", layer_tensor::kind::key},
    {"self_attn.v_proj", "attn_v", layer_tensor::kind::value},
    {"self_attn.o_proj", "attn_output", layer_tensor::kind::attention_output},
};

inline constexpr layer_tensor head_norms[] = {
    {"self_attn.q_norm", "attn_q_norm", layer_tensor::kind::norm},
    {"self_attn.k_norm", "attn_k_norm", layer_tensor::kind::norm},
};

inline constexpr layer_tensor feed_forward_norm[] = {
    {"post_attention_layernorm", "ffn_norm", layer_tensor::kind::norm},
};

inline constexpr layer_tensor feed_forward[] = {
    {"mlp.gate_proj", "ffn_gate", layer_tensor::kind::feed_forward},
    {"mlp.up_proj", "ffn_up", layer_tensor::kind::feed_forward},
    {"mlp.down_proj", "ffn_down", layer_tensor::kind::feed_forward},
};

}  // namespace layer_tensors

/// A tensor that a folder may have, by its names there and in GGUF. Its ".weight" and ".bias" come along. A "{}" stands
/// for a layer's number, and a second in the folder's name for that of an expert, whose matrices are then stacked,
/// unless GGUF's name has a second too.
struct renamed_tensor {
  std::string_view folder_name;
  std::string_view gguf_name;
  bool is_transposed = false;  ///< The folder's matrix has a row for each input.
  bool is_norm = false;        ///< It gets the format's `norm_offset`.
};

namespace renamed_tensors {

// clang-format off
inline constexpr renamed_tensor attention[] = {
    {"layers.{}.self_attn.q_proj", "blk.{}.attn_q"},
    {"layers.{}.self_attn.k_proj", "blk.{}.attn_k"},
    {"layers.{}.self_attn.v_proj", "blk.{}.attn_v"},
    {"layers.{}.self_attn.o_proj", "blk.{}.attn_output"}};
// clang-format on

}  // namespace renamed_tensors

class folder_config;

/// A positive number of config.json that becomes a setting as it is.
struct folder_setting {
  std::string_view config_key;
  std::string_view gguf_key;  ///< Without the architecture's prefix.
  double fallback = 0;        ///< With 0, a config that lacks it leaves the setting out.
};

/// What a config's "sliding_window" applies to.
enum class window_rule : std::uint8_t {
  nothing,
  every_layer,
  listed_layers,           ///< Those that "layer_types" lists, or else all.
  every_layer_on_request,  ///< With "use_sliding_window".
  late_layers_on_request,  ///< With "use_sliding_window", the layers from "max_window_layers" on.
  alternating,             ///< All but every n-th layer, with a rope base of their own.
};

/// How a folder stores a delta net's input projections.
enum class delta_net_form : std::uint8_t {
  none,
  fused,  ///< In two matrices, key head by key head.
  split,  ///< In four.
};

/// The sizes of a mixture of experts, where a config leaves them out.
struct expert_fallbacks {
  int count = 0;  ///< 0 for a dense model.
  int used = 0;
  int width = 0;
  int shared_width = 0;  ///< 0 if there is no shared expert.
  bool normalises = true;
};

/// How to read one of transformers' model types. An architecture lists its own in `hugging_face`. The fallbacks must be
/// transformers' own, since a config.json may leave out any value that equals them.
struct folder_format {
  std::string_view model_type;
  std::string_view multimodal_type{};  ///< That of a model which has this one as its "text_config".
  std::string_view gguf_name;
  std::span<const layer_tensor> tensors[4];
  std::span<const folder_setting> settings{};
  std::string_view rope_scalings[3] = {"linear", "yarn"};
  std::string_view activation = "silu";
  std::string_view activation_key = "hidden_act";
  window_rule windows = window_rule::every_layer;
  delta_net_form delta_nets = delta_net_form::none;
  bool pairs_rope_rows = false;  ///< GGUF's rope for it takes neighbours as pairs.
  bool partial_rope = false;
  bool rope_sections = false;     ///< Rope has axes for images.
  bool qkv_biases = false;        ///< Whatever the config says.
  bool ignores_own_code = false;  ///< transformers has adopted the code that its folders name in "auto_map".
  float norm_offset = 0;          ///< Added to every norm's weights.
  /// For a config with "query_pre_attn_scalar": the one that GGUF implies. The query norm makes up the difference.
  double (*implied_query_scalar)(int layers, int width, int heads, int head_size) = nullptr;

  // Fallbacks. For heads, 0 means derived from the other sizes.
  int heads = 32;
  int kv_heads = 0;
  int head_size = 0;
  int context = 0;
  int window = 0;
  double epsilon = 1e-6;
  double rope_base = 10'000;
  double rotated_share = 1;
  double query_scalar = 0;
  bool tied = false;
  expert_fallbacks experts{};

  // For what the above cannot describe.
  void (*translate)(folder_config&) = nullptr;  ///< Takes the place of the usual translation of the config.
  std::string_view own_keys[3] = {};            ///< Keys, also of rope, that would be refused, but that it deals with.
  std::span<const renamed_tensor> renamed[3] = {};  ///< Loading says which of these a layer lacks.
  std::string_view token_table = "embed_tokens";    ///< Empty if there may be none.
  std::string_view output_matrix = "lm_head";
  std::string_view final_norm = "norm";  ///< Empty if it is among the `renamed`, or there is none.
  bool interleaves_experts = false;      ///< Gate and up rows alternate, and are transposed or in MXFP4.

  std::string_view telling_key{};  ///< Only a config that has it is of this format, and not of another of its type.
  std::span<const renamed_tensor> prediction_tensors{};  ///< What a layer after the last has beside a layer's own.

  constexpr bool has_experts() const { return experts.count != 0; }

  /// Delta nets among gated attention, and perhaps a prediction layer.
  constexpr bool is_hybrid() const { return delta_nets != delta_net_form::none; }
};

}  // namespace tgraph
