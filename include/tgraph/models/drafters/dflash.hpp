#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/drafters/block_drafter.hpp>

#include <string>
#include <vector>

namespace tgraph::models {

/// DFlash, which drafts a block of tokens in one step, with layers like Qwen3's.
struct dflash : stock_decoder {
  static constexpr const char* layer_kinds[] = {"context", "block"};

  static constexpr tensor embed(builder& g) {
    block_drafter::pass_on_context(g);
    return decoder::embed(g) * g.number("embedding_scale", 1);
  }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    using block_drafter::context_kind;
    const auto keys = g.cache("keys", "cache_owner");
    const auto values = g.cache("values", "cache_owner");
    const auto h = kind == context_kind ? g.passed_on("context") : norm(g, x, "attn_norm");
    const auto turned = [&](const char* weights, const char* gain) {
      return rope<rope_mode::neox>(norm(g, project_heads(g, weights, h), gain), g.angles());
    };
    store(keys, turned("attn_k", "attn_k_norm"));
    store(values, project_heads(g, "attn_v", h));
    if (kind == context_kind) return x;

    const auto attended = attention<forms::usual_heads, forms::whole_text>(
        turned("attn_q", "attn_q_norm"), keys, values, {.scale = g.number("attention.scale", 0)});
    x = x + g.matrix("attn_output") * merge(attended);
    return x + feed_forward(g, norm(g, x, "ffn_norm"));
  }

  static void translate(folder_config& config) {
    config.allow_only("architectures", R"(["DFlashDraftModel"])");
    for (const std::string& key : config.keys_in("dflash_config"))
      if (key != "mask_token_id" && key != "target_layer_ids" && key != "block_size")
        config.refuse("dflash_config." + key, "that belongs to a variant of DFlash which is not supported");
    config.translate_as_decoder();
    config.set("block_size", config.count("dflash_config.block_size", config.count("block_size", 16)));
    config.set("mask_token", config.count("dflash_config.mask_token_id", {}, 0));
    std::vector<double> layers;
    for (const int layer : config.counts("dflash_config.target_layer_ids")) layers.push_back(layer + 1);
    config.set_list("target_layers", layers);
  }

  static constexpr const char* gguf_name = "dflash";

  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"fc", "fc"}, {"hidden_norm", "enc.output_norm"}, {"embed_tokens", "token_embd"}, {"lm_head", "output"}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, layer_tensors::feed_forward_norm,
                   layer_tensors::feed_forward},
       .windows = window_rule::late_layers_on_request, .kv_heads = 32, .head_size = 128, .context = 32'768,
       .window = 4096, .translate = translate, .renamed = {own_tensors}, .token_table = "",
       .telling_key = "dflash_config"}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    block_drafter::check(file);
    stock_decoder::prepare(file, wanted);
    block_drafter::double_layers(file);
  }
};

}  // namespace tgraph::models
