#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/ops/head_matmul.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <string>
#include <vector>

namespace tgraph::models {

/// DeepSeek-V2, V3 and R1, Kimi K2 and GLM-4.7-Flash. All heads share one latent row for each token: their own matrices
/// take queries into its space, and results out of it.
struct deepseek2 : stock_decoder {
  enum { with_experts = 1, with_whole_queries = 2 };
  static constexpr const char* layer_kinds[] = {"dense", "expert", "lite dense", "lite expert"};

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    x = x + attend_latently(g, norm(g, x, "attn_norm"), (kind & with_whole_queries) != 0);
    const auto h = norm(g, x, "ffn_norm");
    if ((kind & with_experts) == 0) return x + feed_forward(g, h);
    return x + shared_expert(g, h) + mix_experts(g, h, route_by_settings(g, h));
  }

  static constexpr tensor attend_latently(builder& g, tensor h, bool has_whole_queries) {
    const auto epsilon = g.literal(1e-6);  // Whatever the config says of the other norms.
    const auto projected = has_whole_queries ? g.matrix("attn_q") * h
                                             : g.matrix("attn_q_b") * rms_norm(g.matrix("attn_q_a") * h,
                                                                               g.vector("attn_q_a_norm"), epsilon);
    const auto queries = head_matmul(g.matrix("attn_k_b"), heads(projected, g.number("attention.key_length_mla")));
    const auto row = leading_rms_norm(g.matrix("attn_kv_a_mqa") * h, g.vector("attn_kv_a_norm"), epsilon);
    store(g.cache("latent"), trailing_rope(row, g.angles()));
    const auto attended = latent_attention(trailing_rope(queries, g.angles()), g.cache("latent"),
                                           g.number("attention.kv_lora_rank"), attention_settings(g));
    return g.matrix("attn_output") * merge(head_matmul(g.matrix("attn_v_b"), attended));
  }

  static constexpr tensor hidden(builder& g, tensor x) { return norm(g, x, "output_norm"); }
  static constexpr std::array<int, 1> prediction_kinds{with_experts};

  /// Every rank has the whole cache.
  // clang-format off
  static constexpr auto tensor_parallel = extend(mixture_policy, {
      {"attn_q",      split::rows,    query_heads},
      {"attn_q_b",    split::rows,    query_heads},
      {"attn_k_b",    split::rows,    query_heads},
      {"attn_v_b",    split::rows,    query_heads},
      {"attn_output", split::columns, query_heads},
  });
  // clang-format on

  template <route_score Score, router_fallbacks Router, int PlainSize = 128, int ValueSize = 128>
  static void translate(folder_config& config) {
    config.allow_only("rope_interleave", "true");
    config.translate_as_decoder();
    translate_router(config, Score, Router);
    const int turned = config.count("qk_rope_head_dim", 64);
    config.set("rope.dimension_count", turned);
    config.set("attention.kv_lora_rank", config.count("kv_lora_rank", 512));
    config.set("attention.key_length_mla", static_cast<double>(turned) + config.count("qk_nope_head_dim", PlainSize));
    config.set("attention.value_length_mla", config.count("v_head_dim", ValueSize));
    if (config.has("rope.mscale_all_dim"))
      config.set("rope.scaling.yarn_log_multiplier", 0.1 * config.positive("rope.mscale_all_dim"));
  }

  static constexpr const char* gguf_name = "deepseek2";
  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"layers.{}.input_layernorm",              "blk.{}.attn_norm"},
      {"layers.{}.self_attn.q_a_proj",           "blk.{}.attn_q_a"},
      {"layers.{}.self_attn.q_a_layernorm",      "blk.{}.attn_q_a_norm"},
      {"layers.{}.self_attn.q_b_proj",           "blk.{}.attn_q_b"},
      {"layers.{}.self_attn.kv_a_proj_with_mqa", "blk.{}.attn_kv_a_mqa"},
      {"layers.{}.self_attn.kv_a_layernorm",     "blk.{}.attn_kv_a_norm"},
      {"layers.{}.self_attn.kv_b_proj",          "blk.{}.attn_kv_b"}};
  static constexpr auto format_of = [](const char* model_type, int heads, int context, double epsilon,
                                       void (*own)(folder_config&)) -> folder_format {
    return {.model_type = model_type, .gguf_name = gguf_name, .tensors = {layer_tensors::feed_forward_norm},
            .rope_scalings = {"yarn"}, .windows = window_rule::nothing, .ignores_own_code = true,
            .heads = heads, .head_size = 64, .context = context, .epsilon = epsilon,
            .translate = own, .renamed = {renamed_tensors::attention, own_tensors, mixture_tensors},
            .prediction_tensors = prediction_tensors};
  };
  static constexpr router_fallbacks v3_router{.experts = 256, .used = 8, .scale = 2.5, .groups = 8, .groups_used = 4};
  static constexpr folder_format hugging_face[] = {
      format_of("deepseek_v2", 32, 2048, 1e-6, translate<route_score::softmax, router_fallbacks{64, 6}>),
      format_of("deepseek_v3", 128, 4096, 1e-6, translate<route_score::sigmoid, v3_router>),
      format_of("kimi_k2", 128, 4096, 1e-6, translate<route_score::sigmoid, v3_router>),
      format_of("glm4_moe_lite", 20, 202'752, 1e-5, translate<route_score::sigmoid, router_fallbacks{64, 4, 1.8}, 192, 256>)};
  // clang-format on

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    prepare_settings(file);
    prepare_routers(file);
    const settings known(file);
    set_default(file, "attention.key_length_mla", known.number("attention.key_length"));  // Older files have no others.
    set_default(file, "attention.value_length_mla", known.number("attention.value_length"));
    set_scale(file);
    set_each_layer(file, "layer_kind", [&](int layer, const settings& /*own*/) {
      cut_latent_matrices(file, layer);
      return (has_router(file, layer) ? with_experts : 0) +
             (has_matrix(file, layer, "attn_q") ? with_whole_queries : 0);
    });
  }

 private:
  /// YaRN's magnitude is in the scores' scale, where it applies to the whole head.
  static void set_scale(checkpoint& file) {
    const settings known(file);
    const char* multiplier = "rope.scaling.yarn_log_multiplier";
    const double magnitude = 1 + known.number(multiplier, 0) * log(fmax(1, known.number("rope.scaling.factor", 1)));
    set_default(file, "attention.scale", magnitude * magnitude / sqrt(known.count("attention.key_length_mla")));
    if (file.metadata.erase(known.full_key(multiplier)) > 0) cancel_yarn_magnitude(file);
  }

  /// Gives a layer the heads' matrices one below another. Folders and older files have both kinds in one.
  static void cut_latent_matrices(checkpoint& file, int layer) {
    const settings known(file, layer);
    const int heads = known.count("attention.head_count");
    const std::int64_t plain = known.count("attention.key_length_mla") - known.count("rope.dimension_count");
    if (!has_matrix(file, layer, "attn_k_b")) {
      cut_rows(file, layer, "attn_kv_b", {{"attn_k_b", plain}, {"attn_v_b", known.count("attention.value_length_mla")}},
               heads);
      transpose_each(file, name_in_layer(layer, "attn_k_b"), heads);
    }
    for (const char* name : {"attn_k_b", "attn_v_b", "attn_kv_b"})
      if (const auto found = file.tensors.find(name_in_layer(layer, name)); found != file.tensors.end()) {
        found->second.extents = {found->second.columns(), found->second.rows(), 1, 1};
        found->second.is_optional = true;
      }
  }
};

}  // namespace tgraph::models
