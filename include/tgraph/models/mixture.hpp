#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/experts.hpp>

#include <array>

// What mixtures of experts share.
namespace tgraph::models {

/// The weighted sum of gated feed-forwards, for what `route` gave.
template <std::derived_from<activation> Activation = ops::silu>
constexpr tensor mix_experts(builder& g, tensor h, const std::array<tensor, 2>& routed) {
  const auto [chosen, weights] = routed;
  const auto inner = glu<Activation>(expert_matmul(g.experts("ffn_gate_exps"), chosen, h),
                                     expert_matmul(g.experts("ffn_up_exps"), chosen, h));
  return weighted_sum(weights, expert_matmul(g.experts("ffn_down_exps"), chosen, inner));
}

/// With all that GGUF can say of a router.
constexpr std::array<tensor, 2> route_by_settings(builder& g, tensor h) {
  return route(g.matrix("ffn_gate_inp") * h, g.number("expert_used_count"),
               {.score = g.number("expert_gating_func"),
                .bias = g.vector("exp_probs_b.bias"),
                .groups = g.number("expert_group_count", 0),
                .groups_used = g.number("expert_group_used_count", 0),
                .normalises = g.number("expert_weights_norm", 0),
                .scale = g.number("expert_weights_scale", 0)});
}

constexpr tensor shared_expert(builder& g, tensor h) {
  return g.matrix("ffn_down_shexp") * glu<ops::silu>(g.matrix("ffn_gate_shexp") * h, g.matrix("ffn_up_shexp") * h);
}

// clang-format off
inline constexpr auto mixture_policy = extend(decoder::tensor_parallel, {
    {"ffn_gate_exps",  split::rows,    "experts"},
    {"ffn_up_exps",    split::rows,    "experts"},
    {"ffn_down_exps",  split::columns, "experts"},
    {"ffn_gate_shexp", split::rows,    "shared expert"},
    {"ffn_up_shexp",   split::rows,    "shared expert"},
    {"ffn_down_shexp", split::columns, "shared expert"},
});

/// The feed-forwards of GLM and DeepSeek, whose first layers are dense.
inline constexpr renamed_tensor mixture_tensors[] = {
    {"layers.{}.mlp.gate_proj",                    "blk.{}.ffn_gate"},
    {"layers.{}.mlp.up_proj",                      "blk.{}.ffn_up"},
    {"layers.{}.mlp.down_proj",                    "blk.{}.ffn_down"},
    {"layers.{}.mlp.gate",                         "blk.{}.ffn_gate_inp"},
    {"layers.{}.mlp.gate.e_score_correction_bias", "blk.{}.exp_probs_b.bias"},
    {"layers.{}.mlp.experts.{}.gate_proj",         "blk.{}.ffn_gate_exps"},
    {"layers.{}.mlp.experts.{}.up_proj",           "blk.{}.ffn_up_exps"},
    {"layers.{}.mlp.experts.{}.down_proj",         "blk.{}.ffn_down_exps"},
    {"layers.{}.mlp.experts.gate_up_proj",         "blk.{}.ffn_gate_up_exps.weight"},
    {"layers.{}.mlp.experts.down_proj",            "blk.{}.ffn_down_exps.weight"},
    {"layers.{}.mlp.shared_experts.gate_proj",     "blk.{}.ffn_gate_shexp"},
    {"layers.{}.mlp.shared_experts.up_proj",       "blk.{}.ffn_up_shexp"},
    {"layers.{}.mlp.shared_experts.down_proj",     "blk.{}.ffn_down_shexp"}};

/// Their layer that predicts further tokens.
inline constexpr renamed_tensor prediction_tensors[] = {
    {"layers.{}.eh_proj",          "blk.{}.nextn.eh_proj"},
    {"layers.{}.enorm",            "blk.{}.nextn.enorm"},
    {"layers.{}.hnorm",            "blk.{}.nextn.hnorm"},
    {"layers.{}.embed_tokens",     "blk.{}.nextn.embed_tokens"},
    {"layers.{}.shared_head.norm", "blk.{}.nextn.shared_head_norm"},
    {"layers.{}.shared_head.head", "blk.{}.nextn.shared_head_head"}};
// clang-format on

/// What transformers takes for a router, where a config leaves it out.
struct router_fallbacks {
  int experts;
  int used;
  double scale = 1;
  int groups = 1;
  int groups_used = 1;
};

/// For GLM's and DeepSeek's keys.
inline void translate_router(folder_config& config, route_score score, const router_fallbacks& usual) {
  const bool is_sigmoid = score == route_score::sigmoid;
  config.allow_only("scoring_func", is_sigmoid ? R"("sigmoid")" : R"("softmax")");
  config.set("expert_gating_func", static_cast<int>(score));
  config.set("expert_count", config.count("n_routed_experts", usual.experts));
  config.set("expert_used_count", config.count("num_experts_per_tok", usual.used));
  config.set("expert_weights_scale", config.positive("routed_scaling_factor", usual.scale));
  config.set("expert_weights_norm", config.flag("norm_topk_prob", is_sigmoid) ? 1 : 0);
  if (is_sigmoid || config.text("topk_method", "greedy") != "greedy") {
    config.set("expert_group_count", config.count("n_group", usual.groups));
    config.set("expert_group_used_count", config.count("topk_group", usual.groups_used));
  }
}

inline bool has_router(const checkpoint& file, int layer) { return has_matrix(file, layer, "ffn_gate_inp"); }

inline void prepare_experts(checkpoint& file) {
  for (int layer = 0; layer < settings(file).layers(); ++layer) {
    halve_experts(file, layer, "ffn_gate_up_exps", "ffn_gate_exps", "ffn_up_exps");
    const stored_tensor* router = file.find_tensor(name_in_layer(layer, "ffn_gate_inp"));
    for (const char* name : {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"})
      if (const stored_tensor* found = file.find_tensor(name_in_layer(layer, name));
          found != nullptr && router != nullptr)
        require(found->extents[2] == router->extents[1], error_kind::bad_file, file.source, ": the tensor \"",
                name_in_layer(layer, name), "\" has ", found->extents[2], " experts, but its router chooses among ",
                router->extents[1]);
  }
}

/// For `route_by_settings`. Converters leave the score out if the config does, but only a sigmoid has a bias.
inline void prepare_routers(checkpoint& file) {
  prepare_experts(file);
  const settings known(file);
  route_score implied = route_score::softmax;
  for (int layer = 0; layer < known.layers(); ++layer) {
    const std::string bias = name_in_layer(layer, "exp_probs_b", ".bias");
    if (file.tensors.contains(bias)) {
      implied = route_score::sigmoid;
    } else if (has_router(file, layer)) {
      file.add_floats(bias, {0});
    }
  }
  if (known.number("expert_gating_func", 0) == 0)
    file.set(known.full_key("expert_gating_func"), static_cast<int>(implied));
}

}  // namespace tgraph::models
