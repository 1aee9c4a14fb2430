#pragma once

#include <tgraph/models/mixture.hpp>
#include <tgraph/ops/pass_on.hpp>
#include <tgraph/ops/views.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <string>
#include <vector>

namespace tgraph::models {

/// What the three forms of Gemma 4 share. Most layers have a window. The others have wider heads, of which they turn
/// only the first pairs.
struct gemma4_like : stock_decoder {
  static constexpr tensor embed(builder& g) { return decoder::embed(g) * g.number("embedding_scale"); }

  static constexpr tensor head(builder& g, tensor x) {
    return softcap(decoder::head(g, x), g.number("final_logit_softcapping", 0));
  }

  /// Adds attention's part to `x`. `keys_and_values` gives those from the normed input, before their own norms.
  static constexpr tensor add_attention(builder& g, tensor x, auto keys_and_values) {
    const auto turned = [&](tensor heads, const char* gain) {
      return rope<rope_mode::neox>(norm(g, heads, gain), g.angles(), g.vector("rope_divisors"));
    };
    const auto h = norm(g, x, "attn_norm");
    const auto [new_keys, new_values] = keys_and_values(g, h);
    const auto keys = g.cache("keys", "cache_owner");
    const auto values = g.cache("values", "cache_owner");
    store(keys, turned(new_keys, "attn_k_norm"));
    store(values, norm(g, new_values, "attn_v_norm"));
    const auto queries = turned(project_heads(g, "attn_q", h), "attn_q_norm");
    const auto attended = attention<forms::wide_heads>(queries, keys, values, attention_settings(g));
    return x + norm(g, g.matrix("attn_output") * merge(attended), "post_attention_norm");
  }

  static constexpr std::array<tensor, 2> project_both(builder& g, tensor h) {
    return {project_heads(g, "attn_k", h), project_heads(g, "attn_v", h)};
  }

  static constexpr tensor dense(builder& g, tensor x) { return feed_forward<ops::gelu>(g, norm(g, x, "ffn_norm")); }

  static constexpr auto tensor_parallel = mixture_policy;

  static constexpr const char* gguf_name = "gemma4";
  static constexpr std::span<const folder_format> hugging_face{};

  static void prepare(checkpoint& file, const options& wanted) {
    const settings known(file);
    const std::vector<float> divisors = take_rope_divisors(file);
    set_default(file, "embedding_scale", sqrt(known.count("embedding_length")));
    set_default(file, "attention.scale", 1);
    stock_decoder::prepare(file, wanted);
    set_each_layer(file, "cache_owner", [&](int layer, const settings& own) {
      const std::vector<float> ones(own.count("attention.key_length", widest_head), 1);
      const auto add_if_absent = [&](const char* name, const std::vector<float>& values) {
        if (!has_matrix(file, layer, name)) file.add_floats(name_in_layer(layer, name), values);
      };
      add_if_absent("attn_v_norm", ones);
      add_if_absent("layer_output_scale", {1});
      add_if_absent("rope_divisors", has_window(own) ? std::vector<float>(ones.size() / 2, 1) : divisors);
      if (!has_window(own)) alias_matrix(file, layer, "attn_k", "attn_v");  // One matrix may serve as both.
      return layer;
    });
  }

 protected:
  static bool has_window(const settings& layer) { return layer.number("attention.sliding_window", 0) != 0; }

 private:
  /// Of the frequencies in layers without a window.
  static std::vector<float> take_rope_divisors(checkpoint& file) {
    const settings known(file);
    std::vector<float> divisors(known.count("rope.dimension_count", widest_head) / 2, 1e30F);
    for (std::size_t pair = 0; pair < divisors.size(); ++pair)
      if (static_cast<double>(pair + 1) <= known.number("rope.turned_share", 1) * static_cast<double>(divisors.size()))
        divisors[pair] = 1;
    if (file.tensors.contains("rope_freqs.weight")) divisors = values_of(file, "rope_freqs.weight");
    file.metadata.erase(known.full_key("rope.turned_share"));
    file.tensors.erase("rope_freqs.weight");
    return divisors;
  }
};

/// The dense models. Their folders' formats serve the other two as well.
struct gemma4 : gemma4_like {
  static constexpr tensor layer(builder& g, tensor x) {
    x = add_attention(g, x, project_both);
    return (x + norm(g, dense(g, x), "post_ffw_norm")) * g.vector("layer_output_scale");
  }

  static void translate(folder_config& config) {
    if (config.keys_in("rope").empty()) config.refuse("rope_parameters", "Gemma 4 has no usual rope to fall back on");
    config.allow_only("use_bidirectional_attention", R"("vision")");
    config.translate_as_decoder();
    for (const char* tower : {"audio_tower.", "embed_audio.", "embed_vision.", "vision_embedder."})
      config.ignore_tensors(tower);
    config.set("attention.shared_kv_layers", config.count("num_kv_shared_layers", 0, 0));
    if (config.flag("enable_moe_block", false)) {
      config.set("expert_count", config.count("num_experts"));
      config.set("expert_used_count", config.count("top_k_experts"));
    }
    translate_full_heads(config);
  }

  /// transformers reads their sizes from two keys, and saves them for each layer.
  static void translate_full_heads(folder_config& config) {
    const settings usual = config.translated();
    const int window_heads = usual.count("attention.head_count_kv");
    int size = config.count("global_head_dim", 512);
    int heads = config.flag("attention_k_eq_v", false) ? config.count("num_global_key_value_heads", window_heads)
                                                       : window_heads;
    for (const std::string& layer : config.keys_in("per_layer_config")) {
      size = config.count("per_layer_config." + layer + ".head_dim");
      heads = config.count("per_layer_config." + layer + ".num_key_value_heads", window_heads);
    }
    for (const char* key : {"attention.key_length", "rope.dimension_count"}) {
      config.set(detail::concatenate(key, "_swa"), usual.number(key));
      config.set(key, size);
    }
    std::vector<double> each;
    for (const std::string& type : config.texts("layer_types"))
      each.push_back(type == "full_attention" ? heads : window_heads);
    config.set_list("attention.head_count_kv", std::move(each));
  }

  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"embed_tokens_per_layer",                 "per_layer_token_embd"},
      {"per_layer_model_projection",             "per_layer_model_proj"},
      {"per_layer_projection_norm",              "per_layer_proj_norm"},
      {"layers.{}.input_layernorm",              "blk.{}.attn_norm"},
      {"layers.{}.self_attn.q_norm",             "blk.{}.attn_q_norm"},
      {"layers.{}.self_attn.k_norm",             "blk.{}.attn_k_norm"},
      {"layers.{}.post_attention_layernorm",     "blk.{}.post_attention_norm"},
      {"layers.{}.pre_feedforward_layernorm",    "blk.{}.ffn_norm"},
      {"layers.{}.pre_feedforward_layernorm_2",  "blk.{}.pre_ffw_norm_2"},
      {"layers.{}.post_feedforward_layernorm",   "blk.{}.post_ffw_norm"},
      {"layers.{}.post_feedforward_layernorm_1", "blk.{}.post_ffw_norm_1"},
      {"layers.{}.post_feedforward_layernorm_2", "blk.{}.post_ffw_norm_2"},
      {"layers.{}.router.proj",                  "blk.{}.ffn_gate_inp"},
      {"layers.{}.router.scale",                 "blk.{}.ffn_gate_inp.scale"},
      {"layers.{}.router.per_expert_scale",      "blk.{}.ffn_down_exps.scale"},
      {"layers.{}.experts.gate_up_proj",         "blk.{}.ffn_gate_up_exps.weight"},
      {"layers.{}.experts.down_proj",            "blk.{}.ffn_down_exps.weight"},
      {"layers.{}.per_layer_input_gate",         "blk.{}.inp_gate"},
      {"layers.{}.per_layer_projection",         "blk.{}.proj"},
      {"layers.{}.post_per_layer_input_norm",    "blk.{}.post_norm"},
      {"layers.{}.layer_scalar",                 "blk.{}.layer_output_scale.weight"}};
  static constexpr folder_setting softcap_setting[] = {{"final_logit_softcapping", "final_logit_softcapping"}};
  static constexpr folder_format usual_format{
      .model_type = "gemma4_text", .multimodal_type = "gemma4", .gguf_name = gguf_name,
      .tensors = {layer_tensors::feed_forward}, .settings = softcap_setting, .rope_scalings = {"proportional"},
      .activation = "gelu_pytorch_tanh", .activation_key = "hidden_activation", .windows = window_rule::alternating,
      .heads = 8, .kv_heads = 4, .head_size = 256, .context = 131'072, .window = 512, .rope_base = 1e6, .tied = true,
      .translate = translate, .own_keys = {"per_layer_config", "use_bidirectional_attention"},
      .renamed = {renamed_tensors::attention, own_tensors}};
  // clang-format on
  static constexpr folder_format hugging_face[] = {usual_format, [] {
                                                     folder_format unified = usual_format;
                                                     unified.model_type = "gemma4_unified_text";
                                                     unified.multimodal_type = "gemma4_unified";
                                                     unified.context = 262'144;
                                                     unified.window = 1024;
                                                     return unified;
                                                   }()};
};

/// Experts run beside the dense feed-forward.
struct gemma4_moe : gemma4_like {
  static constexpr tensor layer(builder& g, tensor x) {
    x = add_attention(g, x, project_both);
    const auto routed =
        route(g.matrix("ffn_gate_inp") * norm(g, x, "ffn_gate_inp.scale"), g.number("expert_used_count"),
              {.score = g.literal(static_cast<int>(route_score::softmax)),
               .normalises = g.literal(1),
               .factors = g.vector("ffn_down_exps.scale")});
    const auto mixed = mix_experts<ops::gelu>(g, norm(g, x, "pre_ffw_norm_2"), routed);
    const auto both = norm(g, dense(g, x), "post_ffw_norm_1") + norm(g, mixed, "post_ffw_norm_2");
    return (x + norm(g, both, "post_ffw_norm")) * g.vector("layer_output_scale");
  }

  static bool claims(const checkpoint& file) { return has_router(file, 0); }

  static void prepare(checkpoint& file, const options& wanted) {
    gemma4_like::prepare(file, wanted);
    prepare_experts(file);
    for (int layer = 0; layer < settings(file).layers(); ++layer) {  // The router's gain takes in its factor.
      const std::string name = name_in_layer(layer, "ffn_gate_inp", ".scale");
      std::vector<float> gain = values_of(file, name);
      for (float& each : gain) each /= sqrtf(static_cast<float>(gain.size()));
      file.add_floats(name, gain);
    }
  }
};

/// The E series. Each layer has an embedding of its own, and the last ones attend to earlier layers' keys and values.
struct gemma4_e : gemma4_like {
  enum { owning_kind, borrowing_kind };
  static constexpr const char* layer_kinds[] = {"owning", "borrowing"};
  static constexpr const char* own_width = "embedding_length_per_layer_input";

  static constexpr tensor embed(builder& g) {
    const auto x = gemma4_like::embed(g);
    const auto size = g.number(own_width);
    const auto projected = heads((g.matrix("per_layer_model_proj") * x) * g.number("per_layer_projection_scale"), size);
    const auto looked_up =
        heads(embedding(g.matrix("per_layer_token_embd")), size) * g.number("per_layer_embedding_scale");
    pass_on("per_layer", merge((norm(g, projected, "per_layer_proj_norm") + looked_up) * 0.70710678118654752));
    return x;
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    x = add_attention(g, x, kind == owning_kind ? project_and_pass_on : borrow);
    x = x + norm(g, dense(g, x), "post_ffw_norm");
    const auto own = slice(g.passed_on("per_layer"), g.number("per_layer_offset"), g.number(own_width));
    const auto added = g.matrix("proj") * (gelu(g.matrix("inp_gate") * x) * own);
    return (x + norm(g, added, "post_norm")) * g.vector("layer_output_scale");
  }

  static constexpr std::array<tensor, 2> project_and_pass_on(builder& g, tensor h) {
    const auto both = project_both(g, h);
    pass_on("keys", both[0]);
    pass_on("values", both[1]);
    return both;
  }

  /// Storing the owner's once more changes no byte, and lets attention stay in the persistent kernel.
  static constexpr std::array<tensor, 2> borrow(builder& g, tensor /*h*/) {
    return {g.passed_on("keys", "cache_owner"), g.passed_on("values", "cache_owner")};
  }

  static bool claims(const checkpoint& file) { return file.tensors.contains("per_layer_proj_norm.weight"); }

  static void prepare(checkpoint& file, const options& wanted) {
    gemma4_like::prepare(file, wanted);
    const settings known(file);
    const auto size = static_cast<double>(values_of(file, "per_layer_proj_norm.weight").size());
    file.set(known.full_key(own_width), size);
    file.set(known.full_key("per_layer_embedding_scale"), sqrt(size));
    file.set(known.full_key("per_layer_projection_scale"), 1 / sqrt(known.count("embedding_length")));
    set_each_layer(file, "per_layer_offset", [&](int layer, const settings& /*own*/) { return layer * size; });

    const char* shared = "attention.shared_kv_layers";
    const int owners = known.layers() - (known.number(shared, 0) == 0 ? 0 : known.count(shared, known.layers() - 1));
    file.metadata.erase(known.full_key(shared));
    set_each_layer(file, "layer_kind",
                   [&](int layer, const settings& /*own*/) { return layer < owners ? owning_kind : borrowing_kind; });
    set_each_layer(file, "cache_owner", [&](int layer, const settings& /*own*/) {
      return layer < owners ? layer : lend_to(file, layer, owners);
    });
  }

 private:
  /// Finds the last owner with the layer's kind of attention, and gives the layer its gain. Files may hold unused
  /// weights for keys and values.
  static int lend_to(checkpoint& file, int layer, int owners) {
    int owner = owners - 1;
    while (owner > 0 && has_window(settings(file, owner)) != has_window(settings(file, layer))) --owner;
    for (const char* unused : {"attn_k", "attn_v", "attn_k_norm"}) file.tensors.erase(name_in_layer(layer, unused));
    file.add_floats(name_in_layer(layer, "attn_k_norm"), values_of(file, name_in_layer(owner, "attn_k_norm")));
    return owner;
  }
};

}  // namespace tgraph::models
