#pragma once

#include <tgraph/models/qwen3moe.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/ops/rowwise.hpp>
#include <tgraph/ops/views.hpp>

namespace tgraph::models {

/// Most layers have a gated delta net, and every few have gated attention.
template <bool HasExperts, rope_mode Mode> struct qwen_hybrid : decoder {
  enum { attention_kind, delta_net_kind };
  static constexpr const char* layer_kinds[] = {"attention", "delta net"};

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
    return g.matrix("attn_output") * merge(attention(queries, g.cache("keys"), g.cache("values")) * gates);
  }

  static constexpr tensor delta_net(builder& g, tensor h) {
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
    return g.matrix("ssm_out") * merge(norm(g, y, "ssm_norm") * heads(silu(g.matrix("attn_gate") * h), size));
  }

  static constexpr tensor shared_expert(builder& g, tensor h) {
    const auto inner = glu<ops::silu>(g.matrix("ffn_gate_shexp") * h, g.matrix("ffn_up_shexp") * h);
    const auto weight = sigmoid(g.matrix("ffn_gate_inp_shexp") * h);
    return (g.matrix("ffn_down_shexp") * inner) * repeat(weight, g.number("embedding_length"));
  }

  static constexpr tensor hidden(builder& g, tensor x) { return norm(g, x, "output_norm"); }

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
      {"ffn_gate_shexp", split::rows,    "shared expert"},
      {"ffn_up_shexp",   split::rows,    "shared expert"},
      {"ffn_down_shexp", split::columns, "shared expert"},
  });
  // clang-format on

  /// Leaves out the layers that only draft, and cuts the packed matrices apart.
  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    const operand drafting{known.full_key("nextn_predict_layers"), {}, known.number("nextn_predict_layers", 0)};
    file.set(known.full_key("block_count"), known.layers() - drafting.whole_number(0, known.layers() - 1));
    qwen3moe::prepare(file, wanted);
    metadata_value kinds{.is_array = true};
    for (int layer = 0; layer < known.layers(); ++layer) {
      const settings own(file, layer);
      const int interval = own.has("full_attention_interval") ? own.count("full_attention_interval") : 4;
      const bool is_recurrent = own.number("attention.recurrent_layers", (layer + 1) % interval) != 0;
      kinds.numbers.push_back(is_recurrent ? delta_net_kind : attention_kind);
      is_recurrent ? cut_delta_net(file, layer) : cut_attention(file, layer);
    }
    file.metadata[known.full_key("layer_kind")] = kinds;
  }

  static void cut_attention(checkpoint& file, int layer) {
    const settings known(file, layer);
    const int size = known.count("attention.key_length");
    cut_rows(file, layer, "attn_q", {{"attn_q", size}, {"attn_q_gate", size}}, known.count("attention.head_count"));
  }

  /// Queries, keys and values go their own ways from the start, which lets rules follow each.
  static void cut_delta_net(checkpoint& file, int layer) {
    const settings known(file, layer);
    const std::int64_t size = known.count("ssm.state_size");
    const int key_heads = known.count("ssm.group_count");
    const std::int64_t group = known.count("ssm.time_step_rank") / key_heads;
    const std::int64_t keys = size * key_heads;
    const std::int64_t values = size * known.count("ssm.time_step_rank");
    file.set(known.full_key(rounds), static_cast<double>(group));
    if (file.find_tensor(name_in_layer(layer, "ssm_in")) != nullptr)
      cut_rows(file, layer, "ssm_in",
               {{"ssm_q", size}, {"ssm_k", size}, {"ssm_v", group * size}, {"attn_gate", group * size}}, key_heads);
    if (file.find_tensor(name_in_layer(layer, "ssm_ba")) != nullptr)
      cut_rows(file, layer, "ssm_ba", {{"ssm_beta", group}, {"ssm_alpha", group}}, key_heads);
    cut_rows(file, layer, "attn_qkv", {{"ssm_q", keys}, {"ssm_k", keys}, {"ssm_v", values}});
    cut_rows(file, layer, "ssm_conv1d", {{"ssm_q_conv", keys}, {"ssm_k_conv", keys}, {"ssm_v_conv", values}});
  }
};

using qwen35 = qwen_hybrid<false, rope_mode::interleaved>;
using qwen35moe = qwen_hybrid<true, rope_mode::interleaved>;

struct qwen3next : qwen_hybrid<true, rope_mode::neox> {
  static void prepare(checkpoint& file, const options& wanted) {
    qwen_hybrid::prepare(file, wanted);
    file.set(settings(file).full_key("ssm.is_grouped"), 1);
    file.set(settings(file).full_key(rounds), 1);
  }
};

}  // namespace tgraph::models
