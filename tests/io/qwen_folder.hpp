#pragma once

#include <string>
#include <vector>

#include "model_folder.hpp"

namespace tgraph::testing {

/// A `model_folder` of a Qwen with experts or delta nets. It has 3 experts of width 4 and a shared one of 6. A delta
/// net has 2 key heads and 6 value heads of 16, and is the mixer of the even blocks.
struct qwen_folder : model_folder {
  explicit qwen_folder(const std::string& type, int blocks = 2) : model_folder("qwen3", blocks) {
    settings["model_type"] = detail::concatenate("\"", type, "\"");
    if (type != "qwen3_5_text") use_experts(type != "qwen3_moe");
    if (type == "qwen3_moe") return;

    settings.insert({{"full_attention_interval", "2"},
                     {"linear_key_head_dim", "16"},
                     {"linear_value_head_dim", "16"},
                     {"linear_num_key_heads", "2"},
                     {"linear_num_value_heads", "6"}});
    add("self_attn.q_proj.weight", {32, 32});
    for (int block = 0; block < blocks; block += 2) use_delta_net(block, type == "qwen3_next");
  }

  void erase(const std::string& part) {
    std::erase_if(tensors, [&](const auto& entry) { return entry.first.find(part) != std::string::npos; });
  }

  void pack_experts() {
    erase(".experts.");
    add("mlp.experts.gate_up_proj", {3, 8, 32});
    add("mlp.experts.down_proj", {3, 32, 4});
  }

  /// Its block is a copy of block 1.
  void add_prediction_head() {
    const std::string block = "model.layers.1.";
    for (const auto& [name, tensor] : folder_tensors(tensors))
      if (name.starts_with(block)) tensors["mtp.layers.0." + name.substr(block.size())] = tensor;
    tensors["mtp.fc.weight"] = folder_tensor::numbered({32, 64});
    tensors["mtp.pre_fc_norm_embedding.weight"] = folder_tensor::numbered({32}, 10);
    tensors["mtp.pre_fc_norm_hidden.weight"] = folder_tensor::numbered({32}, 20);
    tensors["mtp.norm.weight"] = folder_tensor::numbered({32}, 30);
  }

  void use_delta_net(int block, bool is_fused) {
    erase(detail::concatenate("layers.", block, ".self_attn."));
    const std::string start = detail::concatenate("model.layers.", block, ".linear_attn.");
    const auto put = [&](const char* name, const std::vector<int>& shape, float first = 0) {
      tensors[start + name] = folder_tensor::numbered(shape, first);
    };
    if (is_fused) {
      put("in_proj_qkvz.weight", {256, 32});
      put("in_proj_ba.weight", {12, 32});
    } else {
      put("in_proj_qkv.weight", {160, 32});
      put("in_proj_z.weight", {96, 32});
      put("in_proj_b.weight", {6, 32});
      put("in_proj_a.weight", {6, 32}, 10);
    }
    put("conv1d.weight", {160, 1, 4});
    put("A_log", {6});
    put("dt_bias", {6});
    put("norm.weight", {16}, 7);
    put("out_proj.weight", {32 * 96});  // Every value is its own index.
    tensors[start + "out_proj.weight"].shape = {32, 96};
  }

 private:
  void use_experts(bool has_shared) {
    erase(".mlp.");
    settings.erase("intermediate_size");
    settings.insert({{"num_experts", "3"},
                     {"num_experts_per_tok", "2"},
                     {"moe_intermediate_size", "4"},
                     {"norm_topk_prob", "true"}});
    add("mlp.gate.weight", {3, 32});
    for (int expert = 0; expert < 3; ++expert) {
      const std::string start = detail::concatenate("mlp.experts.", expert, ".");
      const auto first = static_cast<float>(10 * expert);
      add(start + "gate_proj.weight", {4, 32}, first);
      add(start + "up_proj.weight", {4, 32}, 100 + first);
      add(start + "down_proj.weight", {32, 4}, 10 * first);
    }
    if (!has_shared) return;
    settings["shared_expert_intermediate_size"] = "6";
    add("mlp.shared_expert_gate.weight", {1, 32}, 9);
    add("mlp.shared_expert.gate_proj.weight", {6, 32}, 40);
    add("mlp.shared_expert.up_proj.weight", {6, 32}, 50);
    add("mlp.shared_expert.down_proj.weight", {32, 6}, 60);
  }
};

}  // namespace tgraph::testing
