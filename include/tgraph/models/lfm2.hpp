#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/models/qwen.hpp>
#include <tgraph/ops/recurrent.hpp>

namespace tgraph::models {

/// Most layers have a short convolution between two gates, and the others attention.
struct lfm2_like : stock_decoder {
  enum { with_convolution = 1, with_experts = 2 };

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    const auto h = norm(g, x, "attn_norm");
    x = x + ((kind & with_convolution) != 0 ? short_convolution(g, h) : qwen3::mix(g, h, attention_settings(g)));
    const auto y = norm(g, x, "ffn_norm");
    return x + ((kind & with_experts) != 0 ? mix_experts(g, y, route_by_settings(g, y)) : feed_forward(g, y));
  }

  static constexpr tensor short_convolution(builder& g, tensor h) {
    const auto input = (g.matrix("shortconv.b") * h) * (g.matrix("shortconv.u") * h);
    const auto convolved = convolve(input, g.vector("shortconv.conv"), g.state("history"));
    return g.matrix("shortconv.out_proj") * (convolved * (g.matrix("shortconv.c") * h));
  }

  static constexpr auto tensor_parallel = mixture_policy;

  static void translate(folder_config& config) {
    config.allow_only("conv_bias", "false");
    config.translate_as_decoder();
    config.set("attention.layer_norm_rms_epsilon", config.positive("norm_eps", 1e-5));
  }

  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"embedding_norm",                              "token_embd_norm"},
      {"layers.{}.operator_norm",                     "blk.{}.attn_norm"},
      {"layers.{}.self_attn.out_proj",                "blk.{}.attn_output"},
      {"layers.{}.self_attn.q_layernorm",             "blk.{}.attn_q_norm"},
      {"layers.{}.self_attn.k_layernorm",             "blk.{}.attn_k_norm"},
      {"layers.{}.conv.in_proj",                      "blk.{}.shortconv.in_proj"},
      {"layers.{}.conv.conv",                         "blk.{}.shortconv.conv"},
      {"layers.{}.conv.out_proj",                     "blk.{}.shortconv.out_proj"},
      {"layers.{}.ffn_norm",                          "blk.{}.ffn_norm"},
      {"layers.{}.feed_forward.w1",                   "blk.{}.ffn_gate"},
      {"layers.{}.feed_forward.w3",                   "blk.{}.ffn_up"},
      {"layers.{}.feed_forward.w2",                   "blk.{}.ffn_down"},
      {"layers.{}.feed_forward.gate",                 "blk.{}.ffn_gate_inp"},
      {"layers.{}.feed_forward.expert_bias",          "blk.{}.exp_probs_b.bias"},
      {"layers.{}.feed_forward.experts.{}.w1",        "blk.{}.ffn_gate_exps"},
      {"layers.{}.feed_forward.experts.{}.w3",        "blk.{}.ffn_up_exps"},
      {"layers.{}.feed_forward.experts.{}.w2",        "blk.{}.ffn_down_exps"},
      {"layers.{}.feed_forward.experts.gate_up_proj", "blk.{}.ffn_gate_up_exps.weight"},
      {"layers.{}.feed_forward.experts.down_proj",    "blk.{}.ffn_down_exps.weight"}};

  static constexpr folder_format format_of(const char* model_type, const char* name, void (*own)(folder_config&)) {
    return {.model_type = model_type, .gguf_name = name, .tensors = {}, .windows = window_rule::nothing,
            .kv_heads = 8, .context = 128'000, .rope_base = 1e6, .tied = true,
            .translate = own, .renamed = {renamed_tensors::attention, own_tensors}, .final_norm = ""};
  }
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    if (const auto last = file.tensors.extract("token_embd_norm.weight"))  // It is the final norm, despite its name.
      file.tensors.try_emplace("output_norm.weight", last.mapped());
    stock_decoder::prepare(file, wanted);
    set_each_layer(file, "layer_kind", [&](int layer, const settings& own) {
      const bool convolves = has_matrix(file, layer, "shortconv.conv");
      const std::int64_t width = own.count("embedding_length");
      if (convolves)
        cut_rows(file, layer, "shortconv.in_proj",
                 {{"shortconv.b", width}, {"shortconv.c", width}, {"shortconv.u", width}});
      return (convolves ? with_convolution : 0) + (has_router(file, layer) ? with_experts : 0);
    });
  }
};

struct lfm2 : lfm2_like {
  static constexpr const char* layer_kinds[] = {"attention", "convolution"};
  static constexpr const char* gguf_name = "lfm2";
  static constexpr folder_format hugging_face[] = {format_of("lfm2", gguf_name, translate)};
};

struct lfm2moe : lfm2_like {
  static constexpr const char* layer_kinds[] = {"dense attention", "dense convolution", "attention", "convolution"};

  static void translate(folder_config& config) {
    lfm2_like::translate(config);
    config.set("expert_count", config.count("num_experts", 32));
    config.set("expert_used_count", config.count("num_experts_per_tok", 4));
    config.set("expert_weights_norm", config.flag("norm_topk_prob", true) ? 1 : 0);
    config.set("expert_weights_scale", config.positive("routed_scaling_factor", 1));
  }

  static constexpr const char* gguf_name = "lfm2moe";
  static constexpr folder_format hugging_face[] = {format_of("lfm2_moe", gguf_name, translate)};

  static void prepare(checkpoint& file, const options& wanted) {
    set_default(file, "expert_gating_func", static_cast<int>(route_score::sigmoid));
    set_default(file, "expert_weights_norm", 1);
    lfm2_like::prepare(file, wanted);
    prepare_routers(file);
  }
};

}  // namespace tgraph::models
