#pragma once

#include <string>

#include "support/synthetic.hpp"

namespace tgraph::testing {

/// A qwen35 of one delta net and one attention layer, with a multi-token-prediction head. Its vocabulary is so small
/// that drafts are often right by chance.
inline synthetic synthetic_nextn(int vocabulary = 4) {
  constexpr int width = 128, head = 64, inner = 96;
  synthetic made("qwen35");
  for (const auto& [key, value] : {std::pair<const char*, double>{"block_count", 3},
                                   {"nextn_predict_layers", 1},
                                   {"full_attention_interval", 2},
                                   {"context_length", 512},
                                   {"embedding_length", width},
                                   {"attention.head_count", 2},
                                   {"attention.head_count_kv", 1},
                                   {"attention.key_length", head},
                                   {"attention.layer_norm_rms_epsilon", 1e-6},
                                   {"rope.dimension_count", 16},
                                   {"ssm.state_size", head},
                                   {"ssm.group_count", 1},
                                   {"ssm.time_step_rank", 2}})
    made.set(key, value);
  made.set_for_each_layer("rope.dimension_sections", {3, 3, 2, 0});
  made.add_random("token_embd.weight", width, vocabulary);
  made.add_gain("output_norm.weight", width);
  made.add_matrix("output.weight", width, vocabulary);

  for (int layer = 0; layer < 3; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    const auto matrix = [&](const char* name, int columns, int rows) {
      made.add_matrix(block + name + ".weight", columns, rows);
    };
    const auto gain = [&](const char* name, int size) { made.add_gain(block + name + ".weight", size); };
    for (const char* name : {"attn_norm", "post_attention_norm"}) gain(name, width);
    for (const char* name : {"ffn_gate", "ffn_up"}) matrix(name, width, inner);
    matrix("ffn_down", inner, width);
    if (layer == 0) {
      matrix("attn_qkv", width, 4 * head);
      matrix("attn_gate", width, 2 * head);
      for (const char* name : {"ssm_alpha", "ssm_beta"}) matrix(name, width, 2);
      matrix("ssm_conv1d", 4, 4 * head);
      matrix("ssm_out", 2 * head, width);
      gain("ssm_norm", head);
      made.add_floats(block + "ssm_a", 2, {-0.1F, -0.3F});
      made.add_gain(block + "ssm_dt.bias", 2);
    } else {
      matrix("attn_q", width, 4 * head);
      for (const char* name : {"attn_k", "attn_v"}) matrix(name, width, head);
      for (const char* name : {"attn_q_norm", "attn_k_norm"}) gain(name, head);
      matrix("attn_output", 2 * head, width);
    }
    if (layer == 2) {
      matrix("nextn.eh_proj", 2 * width, width);
      for (const char* name : {"nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"}) gain(name, width);
    }
  }
  return made;
}

}  // namespace tgraph::testing
