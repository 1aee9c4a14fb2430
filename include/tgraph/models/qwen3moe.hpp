#pragma once

#include <tgraph/models/qwen.hpp>
#include <tgraph/ops/experts.hpp>

namespace tgraph::models {

struct qwen3moe : stock_decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + qwen3::mix(g, norm(g, x, "attn_norm"), attention_settings(g));
    return x + consult_experts(g, norm(g, x, "ffn_norm"));
  }

  static constexpr tensor consult_experts(builder& g, tensor h) {
    const auto [chosen, weights] = route(g.matrix("ffn_gate_inp") * h, g.number("expert_used_count"));
    const auto inner = glu<ops::silu>(expert_matmul(g.experts("ffn_gate_exps"), chosen, h),
                                      expert_matmul(g.experts("ffn_up_exps"), chosen, h));
    return weighted_sum(weights, expert_matmul(g.experts("ffn_down_exps"), chosen, inner));
  }

  // clang-format off
  static constexpr auto tensor_parallel = extend(decoder::tensor_parallel, {
      {"ffn_gate_exps", split::rows,    "experts"},
      {"ffn_up_exps",   split::rows,    "experts"},
      {"ffn_down_exps", split::columns, "experts"},
  });
  // clang-format on

  static constexpr const char* gguf_name = "qwen3moe";

  // clang-format off
  static constexpr folder_format hugging_face[] = {
      {.model_type = "qwen3_moe", .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::head_norms, layer_tensors::feed_forward_norm},
       .windows = window_rule::every_layer_on_request, .kv_heads = 4, .context = 32'768, .window = 4096,
       .experts = {.count = 128, .used = 8, .width = 768, .normalises = false}}};
  // clang-format on

  static void prepare(checkpoint& file, const options& wanted) {
    stock_decoder::prepare(file, wanted);
    prepare_experts(file);
  }

  static void prepare_experts(checkpoint& file) {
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
};

}  // namespace tgraph::models
