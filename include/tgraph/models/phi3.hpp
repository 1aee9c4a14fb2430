#pragma once

#include <tgraph/models/llama.hpp>

namespace tgraph::models {

/// Phi-3, 3.5 and 4. Once its packed matrices are cut apart, which copies nothing, it is a llama.
struct phi3 : llama_like<rope_mode::neox> {
  static constexpr const char* gguf_name = "phi3";

  // clang-format off
  static constexpr layer_tensor packed_tensors[] = {
      {"input_layernorm",    "attn_norm",   layer_tensor::kind::norm},
      {"self_attn.qkv_proj", "attn_qkv",    layer_tensor::kind::fused},
      {"self_attn.o_proj",   "attn_output", layer_tensor::kind::attention_output},
      {"mlp.gate_up_proj",   "ffn_up",      layer_tensor::kind::fused},
      {"mlp.down_proj",      "ffn_down",    layer_tensor::kind::feed_forward}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "phi3", .gguf_name = gguf_name, .tensors = {packed_tensors, layer_tensors::feed_forward_norm},
       .rope_scalings = {"longrope"}, .partial_rope = true, .ignores_own_code = true,
       .context = 4096, .epsilon = 1e-5}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    stock_decoder::prepare(file, wanted);
    for (int layer = 0; layer < settings(file).layers(); ++layer) {
      const std::int64_t hidden = settings(file, layer).count("feed_forward_length");
      cut_rows(file, layer, "ffn_up", {{"ffn_gate", hidden}, {"ffn_up", hidden}});
    }
  }
};

}  // namespace tgraph::models
