#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/synthetic.hpp"

namespace tgraph::testing {

struct llama_shape {
  int head_size = 16;
  int key_heads = 2;
  int group = 2;  ///< Query heads for each key head.
  int width = 64;
  int feed_forward = 96;
  int vocabulary = 101;
  int layers = 2;
  int rotated = 0;  ///< 0: the whole head.
  bool is_tied = false;
  bool has_biases = false;
  std::vector<format_id> formats{format_id::f32};  ///< The matrices take these in turn.
};

inline synthetic synthetic_llama(const llama_shape& shape = {}) {
  synthetic made("llama");
  made.set("block_count", shape.layers);
  made.set("context_length", 2048);
  made.set("embedding_length", shape.width);
  made.set("attention.head_count", shape.key_heads * shape.group);
  made.set("attention.head_count_kv", shape.key_heads);
  made.set("attention.key_length", shape.head_size);
  made.set("attention.layer_norm_rms_epsilon", 0.05);  // Large enough to matter.
  made.set("rope.dimension_count", shape.rotated != 0 ? shape.rotated : shape.head_size);
  made.set("rope.freq_base", 5000);

  std::size_t count = 0;
  const auto next_format = [&] { return shape.formats[count++ % shape.formats.size()]; };
  const auto add_matrix = [&](const std::string& name, int columns, int rows) {
    made.add_matrix(name + ".weight", columns, rows, next_format());
    if (shape.has_biases) made.add_random(name + ".bias", rows, 1, format_id::f32, 0.3F);
  };
  const int keys = shape.key_heads * shape.head_size;
  made.add_random("token_embd.weight", shape.width, shape.vocabulary, next_format());
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    made.add_gain(block + "attn_norm.weight", shape.width);
    add_matrix(block + "attn_q", shape.width, keys * shape.group);
    add_matrix(block + "attn_k", shape.width, keys);
    add_matrix(block + "attn_v", shape.width, keys);
    add_matrix(block + "attn_output", keys * shape.group, shape.width);
    made.add_gain(block + "ffn_norm.weight", shape.width);
    add_matrix(block + "ffn_gate", shape.width, shape.feed_forward);
    add_matrix(block + "ffn_up", shape.width, shape.feed_forward);
    add_matrix(block + "ffn_down", shape.feed_forward, shape.width);
  }
  made.add_gain("output_norm.weight", shape.width);
  if (!shape.is_tied) add_matrix("output", shape.width, shape.vocabulary);
  return made;
}

}  // namespace tgraph::testing
