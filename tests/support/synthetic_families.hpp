#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "support/synthetic_llama.hpp"

// Two layers of each family that has stages of its own. Every expert is used, so that no rounding can change a choice.
namespace tgraph::testing::families {

inline constexpr int vocabulary = 101;
inline constexpr int width = 64;
inline constexpr int experts = 4;

class maker : public synthetic {
 public:
  maker(const char* architecture, std::initializer_list<std::pair<const char*, double>> settings)
      : synthetic(architecture) {
    set("block_count", 2);
    set("context_length", 2048);
    set("embedding_length", width);
    for (const auto& [key, value] : settings) set(key, value);
    add_random("token_embd.weight", width, vocabulary);
  }

  std::string block;
  bool has_biases = false;

  void start_layer(int layer) { block = "blk." + std::to_string(layer) + "."; }

  void gains(std::initializer_list<const char*> names, int size = width) {
    for (const char* name : names) add_gain(block + name + ".weight", size);
  }

  void matrix(const std::string& name, int columns, int rows, int count = 1) {
    add_matrix(block + name + ".weight", columns, rows * count, format_id::f16);
    file.tensors.at(block + name + ".weight").extents = {columns, rows, count, 1};
    if (has_biases) add_random(block + name + ".bias", rows, count, format_id::f32, 0.3F);
  }

  void attention(int size, int heads, int key_heads) {
    matrix("attn_q", width, size * heads);
    matrix("attn_k", width, size * key_heads);
    matrix("attn_v", width, size * key_heads);
    matrix("attn_output", size * heads, width);
  }

  void feed_forward(const std::string& ending = "", int count = 1) {
    matrix("ffn_gate" + ending, width, 96, count);
    matrix("ffn_up" + ending, width, 96, count);
    matrix("ffn_down" + ending, 96, width, count);
  }

  void mixture() {
    set("expert_count", experts);
    set("expert_used_count", experts);
    matrix("ffn_gate_inp", width, experts);
    feed_forward("_exps", experts);
  }

  checkpoint as_decoder() {
    set("attention.layer_norm_rms_epsilon", 0.05);
    add_gain("output_norm.weight", width);
    return file;
  }
};

inline checkpoint gemma3(int own_width) {
  synthetic made = synthetic_llama({.width = own_width, .formats = {format_id::f16}});
  made.file.set("general.architecture", "gemma3");
  for (const auto& [key, value] : checkpoint(made.file).metadata)
    if (key.starts_with("llama.")) made.file.metadata["gemma3" + key.substr(key.find('.'))] = value;
  for (const std::string block : {"blk.0.", "blk.1."}) {
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) made.add_gain(block + name + ".weight", 16);
    for (const char* name : {"post_attention_norm", "post_ffw_norm"})
      made.add_gain(block + name + ".weight", own_width);
  }
  made.file.set("gemma3.embedding_scale", 1);
  return made.file;
}

inline checkpoint deepseek2(int heads, int latent) {
  maker made("deepseek2", {{"attention.head_count", heads},
                           {"attention.head_count_kv", 1},
                           {"attention.key_length", latent + 64},
                           {"attention.value_length", latent},
                           {"attention.key_length_mla", 96},
                           {"attention.value_length_mla", 32},
                           {"attention.kv_lora_rank", latent},
                           {"rope.dimension_count", 64}});
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.gains({"attn_norm", "ffn_norm", "attn_q_a_norm"});
    made.gains({"attn_kv_a_norm"}, latent);
    made.matrix("attn_q_a", width, width);
    made.matrix("attn_q_b", width, 96 * heads);
    made.matrix("attn_kv_a_mqa", width, latent + 64);
    made.matrix("attn_k_b", 32, latent, heads);
    made.matrix("attn_v_b", latent, 32, heads);
    made.matrix("attn_output", 32 * heads, width);
    made.feed_forward(layer == 0 ? "" : "_shexp");
  }
  made.mixture();
  made.add_gain(made.block + "exp_probs_b.bias", experts);
  return made.as_decoder();
}

/// A layer with a window, and one with heads of `wide`.
inline checkpoint gemma4(int wide) {
  maker made("gemma4", {{"attention.head_count", 4},
                        {"attention.head_count_kv", 2},
                        {"attention.key_length", wide},
                        {"attention.key_length_swa", 32},
                        {"attention.scale", 0.1},
                        {"attention.sliding_window", 40},
                        {"attention.sliding_window_pattern", 2},
                        {"rope.dimension_count", wide},
                        {"rope.dimension_count_swa", 32}});
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.gains({"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"});
    made.gains({"attn_q_norm", "attn_k_norm"}, layer == 0 ? 32 : wide);
    made.attention(layer == 0 ? 32 : wide, 4, 2);
    made.feed_forward();
  }
  return made.as_decoder();
}

inline checkpoint gpt_oss() {
  maker made("gpt-oss",
             {{"attention.head_count", 4}, {"attention.head_count_kv", 2}, {"attention.sliding_window", 40}});
  made.has_biases = true;
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.gains({"attn_norm", "post_attention_norm"});
    made.gains({"attn_sinks"}, 4);
    made.attention(16, 4, 2);
    made.mixture();
  }
  return made.as_decoder();
}

inline checkpoint glm4moe() {
  maker made("glm4moe", {{"attention.head_count", 4}, {"attention.head_count_kv", 2}, {"rope.dimension_count", 8}});
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.gains({"attn_norm", "post_attention_norm"});
    made.gains({"attn_q_norm", "attn_k_norm"}, 16);
    made.attention(16, 4, 2);
    made.feed_forward(layer == 0 ? "" : "_shexp");
  }
  made.mixture();
  return made.as_decoder();
}

inline checkpoint lfm2moe() {
  maker made("lfm2moe", {{"attention.head_count", 4}, {"attention.head_count_kv", 2}});
  made.start_layer(0);
  made.gains({"attn_norm", "ffn_norm"});
  made.matrix("shortconv.in_proj", width, 3 * width);
  made.add_random(made.block + "shortconv.conv.weight", 3, width);
  made.matrix("shortconv.out_proj", width, width);
  made.feed_forward();
  made.start_layer(1);
  made.gains({"attn_norm", "ffn_norm"});
  made.gains({"attn_q_norm", "attn_k_norm"}, 16);
  made.attention(16, 4, 2);
  made.mixture();
  return made.as_decoder();
}

inline checkpoint bert() {
  maker made("bert", {{"attention.head_count", 2}, {"attention.layer_norm_epsilon", 1e-5}, {"context_length", 300}});
  const auto add_norm = [&](const std::string& name) {
    made.add_gain(made.block + name + ".weight", width);
    made.add_random(made.block + name + ".bias", width, 1);
  };
  made.add_random("position_embd.weight", width, 300);
  made.add_random("token_types.weight", width, 2);
  add_norm("token_embd_norm");
  made.has_biases = true;
  for (const int layer : {0, 1}) {
    made.start_layer(layer);
    made.attention(32, 2, 2);
    made.matrix("ffn_up", width, 96);
    made.matrix("ffn_down", 96, width);
    add_norm("attn_output_norm");
    add_norm("layer_output_norm");
  }
  return made.file;
}

}  // namespace tgraph::testing::families
