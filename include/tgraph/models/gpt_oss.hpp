#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/models/qwen.hpp>

namespace tgraph::models {

/// gpt-oss: attention with sinks, a window in every other layer, and a bias on every matrix.
struct gpt_oss : stock_decoder {
  struct clamped_swiglu : gated_unit {
    static constexpr const char* name = "clamped_swiglu";
    template <scalar T> static TGRAPH_HOST_DEVICE T apply(T gate, T up) {
      constexpr float limit = 7;
      gate = gate > limit ? limit : gate;
      return gate * ops::sigmoid::apply(1.702F * gate) * (1 + (up > limit ? limit : up < -limit ? -limit : up));
    }
  };

  static constexpr tensor layer(builder& g, tensor x) {
    attention_options options = attention_settings(g);
    options.sinks = g.vector("attn_sinks");
    x = x + qwen2::mix(g, norm(g, x, "attn_norm"), options);

    const auto h = norm(g, x, "post_attention_norm");
    const auto [chosen, weights] = route(g.matrix("ffn_gate_inp") * h, g.number("expert_used_count"));
    const auto inner = function<clamped_swiglu>{}(expert_matmul(g.experts("ffn_gate_exps"), chosen, h),
                                                  expert_matmul(g.experts("ffn_up_exps"), chosen, h));
    return x + weighted_sum(weights, expert_matmul(g.experts("ffn_down_exps"), chosen, inner));
  }

  static constexpr auto tensor_parallel = extend(mixture_policy, {{"attn_sinks", split::columns, key_heads}});

  static void translate(folder_config& config) {
    if (config.keys_in("rope").empty()) config.refuse("rope_parameters", "gpt-oss has no usual rope to fall back on");
    config.allow_only("quantization_config.quant_method", R"("mxfp4")");
    config.allow_only("swiglu_limit", "7");
    config.allow_only("swiglu_alpha", "1.702");
    config.translate_as_decoder();
    if (!config.has("layer_types")) config.set("attention.sliding_window_pattern", 2);
    config.set("expert_count", config.count("num_local_experts", 128));
    config.set("expert_used_count", config.count("num_experts_per_tok", 4));
  }

  static constexpr const char* gguf_name = "gpt-oss";
  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"layers.{}.input_layernorm",          "blk.{}.attn_norm"},
      {"layers.{}.self_attn.sinks",          "blk.{}.attn_sinks.weight"},
      {"layers.{}.post_attention_layernorm", "blk.{}.post_attention_norm"},
      {"layers.{}.mlp.router",               "blk.{}.ffn_gate_inp"}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "gpt_oss", .gguf_name = gguf_name, .tensors = {}, .windows = window_rule::listed_layers,
       .heads = 64, .kv_heads = 8, .head_size = 64, .context = 131'072, .window = 128, .epsilon = 1e-5,
       .rope_base = 150'000, .translate = translate, .own_keys = {"quantization_config"},
       .renamed = {renamed_tensors::attention, own_tensors}, .interleaves_experts = true}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    set_default(file, "attention.sliding_window_pattern", 2);
    set_default(file, "rope.scaling.yarn_truncate", 0);
    stock_decoder::prepare(file, wanted);
    prepare_experts(file);
  }
};

}  // namespace tgraph::models
