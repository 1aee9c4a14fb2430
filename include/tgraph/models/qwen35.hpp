#pragma once

#include <tgraph/models/qwen3moe.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/ops/rowwise.hpp>
#include <tgraph/ops/views.hpp>

#include <span>
#include <vector>

namespace tgraph::models {

/// Most layers have a gated delta net, and every few have gated attention.
template <bool HasExperts, rope_mode Mode> struct qwen_hybrid : stock_decoder {
  enum { attention_kind, delta_net_kind };
  // Without its size, nvcc takes it for empty in `nextn`.
  static constexpr const char* layer_kinds[2] = {"attention", "delta net"};

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    const auto h = norm(g, x, "attn_norm");
    x = x + (kind == delta_net_kind ? delta_net(g, h) : gated_attention(g, h));
    const auto y = norm(g, x, "post_attention_norm");
    return HasExperts ? x + shared_expert(g, y) + qwen3moe::consult_experts(g, y) : x + feed_forward(g, y);
  }

  static constexpr tensor gated_attention(builder& g, tensor h) {
    const auto queries = rope<Mode>(norm(g, project_heads(g, "attn_q", h), "attn_q_norm"), g.angles());
    store(g.cache("keys"), rope<Mode>(norm(g, project_heads(g, "attn_k", h), "attn_k_norm"), g.angles()));
    store(g.cache("values"), project_heads(g, "attn_v", h));
    const auto gates = heads(sigmoid(g.matrix("attn_q_gate") * h), g.number("attention.key_length"));
    const auto attended = attention(queries, g.cache("keys"), g.cache("values"), attention_settings(g));
    return g.matrix("attn_output") * merge(attended * gates);
  }

  template <std::derived_from<activation> Gate = ops::silu> static constexpr tensor delta_net(builder& g, tensor h) {
    const auto size = g.number("ssm.state_size");
    const auto epsilon = g.number("attention.layer_norm_rms_epsilon");
    const auto convolved = [&](const char* name, const char* kernel) {
      return silu(convolve(heads(g.matrix(name) * h, size), g.vector(kernel), g.state(name)));
    };
    const auto [y, snapshots] = gated_delta_net(
        l2_norm(convolved("ssm_q", "ssm_q_conv"), epsilon), l2_norm(convolved("ssm_k", "ssm_k_conv"), epsilon),
        convolved("ssm_v", "ssm_v_conv"),
        softplus(g.matrix("ssm_alpha") * h + g.vector("ssm_dt.bias")) * g.vector("ssm_a"),
        sigmoid(g.matrix("ssm_beta") * h), g.state("matrices"), {.is_grouped = g.number("ssm.is_grouped", 0)});
    store(g.state("matrices"), merge(snapshots));
    return g.matrix("ssm_out") *
           merge(norm(g, y, "ssm_norm") * heads(function<Gate>{}(g.matrix("attn_gate") * h), size));
  }

  static constexpr tensor shared_expert(builder& g, tensor h) {
    const auto weight = sigmoid(g.matrix("ffn_gate_inp_shexp") * h);
    return models::shared_expert(g, h) * repeat(weight, g.number("embedding_length"));
  }

  static constexpr tensor hidden(builder& g, tensor x) { return norm(g, x, "output_norm"); }
  static constexpr std::array<int, 1> prediction_kinds{attention_kind};

  /// Value heads go with their key head. Unless they are grouped, they go round the key heads several times.
  static constexpr const char* delta_heads = "ssm.group_count";
  static constexpr const char* rounds = "ssm.rounds";
  // clang-format off
  static constexpr auto tensor_parallel = extend(qwen3moe::tensor_parallel, {
      {"attn_q_gate",    split::rows,    key_heads},
      {"ssm_q",          split::rows,    delta_heads},
      {"ssm_q_conv",     split::rows,    delta_heads},
      {"ssm_k",          split::rows,    delta_heads},
      {"ssm_k_conv",     split::rows,    delta_heads},
      {"ssm_v",          split::rows,    delta_heads, rounds},
      {"ssm_v_conv",     split::rows,    delta_heads, rounds},
      {"ssm_alpha",      split::rows,    delta_heads, rounds},
      {"ssm_beta",       split::rows,    delta_heads, rounds},
      {"attn_gate",      split::rows,    delta_heads, rounds},
      {"ssm_dt.bias",    split::columns, delta_heads, rounds},
      {"ssm_a",          split::columns, delta_heads, rounds},
      {"ssm_out",        split::columns, delta_heads, rounds},
      {"matrices",       split::rows},
  });
  // clang-format on

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    prepare_settings(file);
    prepare_experts(file);
    if (Mode == rope_mode::interleaved) turn_every_pair(file);
    const settings known(file);
    if (known.number("ssm.v_head_reordered", 1) == 0) file.set(known.full_key("ssm.is_grouped"), 1);  // From Ollama.

    set_each_layer(file, "layer_kind", [](int layer, const settings& own) {
      const int interval = own.has("full_attention_interval") ? own.count("full_attention_interval") : 4;
      return own.number("attention.recurrent_layers", (layer + 1) % interval) != 0 ? delta_net_kind : attention_kind;
    });
    for (int layer = 0; layer < known.layers(); ++layer)
      settings(file, layer).number("layer_kind") != 0 ? cut_delta_net(file, layer) : cut_attention(file, layer);
  }

  /// Uneven sections leave some pairs to the fourth axis, which text never moves along. transformers turns them all.
  static void turn_every_pair(checkpoint& file) {
    const settings known(file);
    const std::span<const double> given = known.numbers("rope.dimension_sections");
    if (given.size() < 3 || (given.size() > 3 && given[3] != 0)) return;
    metadata_value even{.numbers = std::vector<double>(4), .is_array = true};
    for (int pair = known.count("rope.dimension_count", 1 << 14) / 2; pair-- > 0;) ++even.numbers[pair % 3];
    file.metadata[known.full_key("rope.dimension_sections")] = even;
  }

  static void cut_attention(checkpoint& file, int layer) {
    const settings known(file, layer);
    const int size = known.count("attention.key_length");
    cut_qkv(file, layer, 2);
    cut_rows(file, layer, "attn_q", {{"attn_q", size}, {"attn_q_gate", size}}, known.count("attention.head_count"));
  }

  /// Queries, keys and values go their own ways from the start, which lets rules follow each.
  static void cut_delta_net(checkpoint& file, int layer) {
    const settings known(file, layer);
    const std::int64_t size = known.count("ssm.state_size");
    const int key_heads = known.count("ssm.group_count");
    const int value_heads = known.count("ssm.time_step_rank");
    const std::int64_t group = value_heads / key_heads;
    const std::int64_t keys = size * key_heads;
    const std::int64_t values = size * value_heads;
    file.set(known.full_key(rounds), known.number("ssm.is_grouped", 0) != 0 ? 1 : static_cast<double>(group));
    if (has_matrix(file, layer, "ssm_in"))
      cut_rows(file, layer, "ssm_in",
               {{"ssm_q", size}, {"ssm_k", size}, {"ssm_v", group * size}, {"attn_gate", group * size}}, key_heads);
    if (has_matrix(file, layer, "attn_qkv_gate"))
      cut_rows(file, layer, "attn_qkv_gate", {{"attn_qkv", 2 * keys + values}, {"attn_gate", values}});
    if (has_matrix(file, layer, "ssm_ba"))
      cut_rows(file, layer, "ssm_ba", {{"ssm_beta", group}, {"ssm_alpha", group}}, key_heads);
    if (has_matrix(file, layer, "ssm_beta_alpha"))
      cut_rows(file, layer, "ssm_beta_alpha", {{"ssm_beta", value_heads}, {"ssm_alpha", value_heads}});
    cut_rows(file, layer, "attn_qkv", {{"ssm_q", keys}, {"ssm_k", keys}, {"ssm_v", values}});
    cut_rows(file, layer, "ssm_conv1d", {{"ssm_q_conv", keys}, {"ssm_k_conv", keys}, {"ssm_v_conv", values}});
    if (const stored_tensor* found = file.find_tensor(name_in_layer(layer, "ssm_dt", "")))  // From Ollama.
      file.tensors.try_emplace(name_in_layer(layer, "ssm_dt", ".bias"), *found);
  }
};

/// GGUF has another name for the norm before their feed-forward.
inline constexpr layer_tensor hybrid_norm[] = {
    {"post_attention_layernorm", "post_attention_norm", layer_tensor::kind::norm}};

struct qwen35 : qwen_hybrid<false, rope_mode::interleaved> {
  static constexpr const char* gguf_name = "qwen35";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3_5_text", .multimodal_type = "qwen3_5", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, hybrid_norm, layer_tensors::feed_forward},
       .windows = window_rule::nothing, .delta_nets = delta_net_form::split, .partial_rope = true,
       .rope_sections = true, .norm_offset = 1,
       .heads = 16, .kv_heads = 4, .head_size = 256, .context = 32'768, .rotated_share = 0.25}};
  // clang-format on
};

struct qwen35moe : qwen_hybrid<true, rope_mode::interleaved> {
  static constexpr const char* gguf_name = "qwen35moe";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3_5_moe_text", .multimodal_type = "qwen3_5_moe", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, hybrid_norm},
       .windows = window_rule::nothing, .delta_nets = delta_net_form::split, .partial_rope = true,
       .rope_sections = true, .norm_offset = 1,
       .heads = 16, .kv_heads = 2, .head_size = 256, .context = 32'768, .rotated_share = 0.25,
       .experts = {.count = 256, .used = 8, .width = 512, .shared_width = 512}}};
  // clang-format on
};

struct qwen3next : qwen_hybrid<true, rope_mode::neox> {
  static constexpr const char* gguf_name = "qwen3next";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3_next", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, hybrid_norm},
       .windows = window_rule::nothing, .delta_nets = delta_net_form::fused, .partial_rope = true, .norm_offset = 1,
       .heads = 16, .kv_heads = 2, .head_size = 256, .context = 32'768, .rotated_share = 0.25,
       .experts = {.count = 512, .used = 10, .width = 512, .shared_width = 512}}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    file.set(known.full_key("ssm.is_grouped"), known.number("ssm.v_head_reordered", 0) == 0 ? 1 : 0);
    qwen_hybrid::prepare(file, wanted);
  }
};

}  // namespace tgraph::models
