#pragma once

#include <string>
#include <vector>

#include "support/synthetic.hpp"

namespace tgraph::testing {

struct hybrid_shape {
  int state_size = 64;  ///< Of a delta net's heads.
  int key_heads = 2;
  int value_heads = 4;
  int head_size = 32;  ///< Of attention, whose query heads share one cached head.
  int query_heads = 2;
  int width = 64;
  int vocabulary = 101;
  int experts = 0;  ///< With any, it is a qwen35moe. Every token uses them all, so that no rounding changes a choice.
  format_id format = format_id::f32;  ///< Of the matrices whose rows are whole blocks of it.
};

/// A qwen35 of a delta net, attention and another delta net. Their memories last for tens of tokens.
inline synthetic synthetic_hybrid(const hybrid_shape& shape = {}) {
  constexpr int layers = 3;
  const int head_size = shape.head_size;
  constexpr int feed_forward = 96;
  synthetic made(shape.experts > 0 ? "qwen35moe" : "qwen35");
  made.set("expert_used_count", shape.experts);
  made.set("block_count", layers);
  made.set("full_attention_interval", 2);
  made.set("context_length", 2048);
  made.set("embedding_length", shape.width);
  made.set("attention.head_count", shape.query_heads);
  made.set("attention.head_count_kv", 1);
  made.set("attention.key_length", head_size);
  made.set("attention.layer_norm_rms_epsilon", 1e-3);
  made.set("rope.dimension_count", 16);
  made.set_for_each_layer("rope.dimension_sections", {3, 3, 2, 0});
  made.set("ssm.state_size", shape.state_size);
  made.set("ssm.group_count", shape.key_heads);
  made.set("ssm.time_step_rank", shape.value_heads);

  const int values = shape.value_heads * shape.state_size;
  const int channels = 2 * shape.key_heads * shape.state_size + values;
  made.add_random("token_embd.weight", shape.width, shape.vocabulary);
  for (int layer = 0; layer < layers; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    const auto add_matrix = [&](const std::string& name, int columns, int rows) {
      const bool fits = columns % find_format(shape.format)->block_values == 0;
      made.add_matrix(block + name + ".weight", columns, rows, fits ? shape.format : format_id::f32);
    };
    made.add_gain(block + "attn_norm.weight", shape.width);
    if (layer == 1) {
      add_matrix("attn_q", shape.width, 2 * shape.query_heads * head_size);
      add_matrix("attn_k", shape.width, head_size);
      add_matrix("attn_v", shape.width, head_size);
      add_matrix("attn_output", shape.query_heads * head_size, shape.width);
      made.add_gain(block + "attn_q_norm.weight", head_size);
      made.add_gain(block + "attn_k_norm.weight", head_size);
    } else {
      add_matrix("attn_qkv", shape.width, channels);
      add_matrix("attn_gate", shape.width, values);
      add_matrix("ssm_alpha", shape.width, shape.value_heads);
      add_matrix("ssm_beta", shape.width, shape.value_heads);
      add_matrix("ssm_conv1d", 4, channels);
      add_matrix("ssm_out", values, shape.width);
      made.add_random(block + "ssm_dt.bias", shape.value_heads, 1);
      made.file.add_floats(block + "ssm_a", std::vector(shape.value_heads, -0.03F));
      made.add_gain(block + "ssm_norm.weight", shape.state_size);
    }
    made.add_gain(block + "post_attention_norm.weight", shape.width);
    for (const std::string part : {"ffn_gate", "ffn_up", "ffn_down"}) {
      const int columns = part == "ffn_down" ? feed_forward : shape.width;
      const int rows = part == "ffn_down" ? shape.width : feed_forward;
      add_matrix(shape.experts > 0 ? part + "_shexp" : part, columns, rows);
      if (shape.experts == 0) continue;
      add_matrix(part + "_exps", columns, rows * shape.experts);
      made.file.tensors.at(block + part + "_exps.weight").extents = {columns, rows, shape.experts, 1};
    }
    if (shape.experts == 0) continue;
    made.add_matrix(block + "ffn_gate_inp.weight", shape.width, shape.experts);
    made.add_matrix(block + "ffn_gate_inp_shexp.weight", shape.width, 1);
  }
  made.add_gain("output_norm.weight", shape.width);
  made.add_matrix("output.weight", shape.width, shape.vocabulary);
  return made;
}

}  // namespace tgraph::testing
