#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "translation.hpp"

namespace tgraph::detail {
namespace {

using kind = layer_tensor::kind;

class tensor_translator {
 public:
  tensor_translator(translation& result, const checkpoint& stored)
      : result_(result), architecture_(*result.architecture), pool_(stored) {}

  void run() {
    if (!architecture_.token_table.empty()) add_embeddings();
    translate_renamed(result_, pool_);
    if (!architecture_.final_norm.empty())
      add_norm(concatenate(architecture_.final_norm, ".weight"), "output_norm.weight");
    for (int block = 0; block < result_.blocks; ++block)
      add_block({concatenate("layers.", block, "."), concatenate("blk.", block, ".")}, result_.recurrent[block]);
    if (architecture_.is_hybrid()) {
      // The config cannot tell: Qwen3-Next's has no key for it, and saving with transformers drops only the tensors.
      if (pool_.has("mtp.fc.weight")) add_prediction_block();
      set_recurrent_blocks(result_);
    }
    pool_.reject_leftovers(architecture_.model_type);
  }

 private:
  void add_embeddings() {
    const std::string input = concatenate(architecture_.token_table, ".weight");
    const std::string output = concatenate(architecture_.output_matrix, ".weight");
    // A tied matrix may be saved under either name, or under both.
    const bool only_output = result_.tied && pool_.has(output) && !pool_.has(input);
    const stored_tensor embedding = pool_.take(only_output ? output : input);
    result_.model.tensors["token_embd.weight"] = embedding;
    result_.set("vocab_size", static_cast<double>(embedding.rows()));
    const bool needs_output = !result_.tied && !settings(result_.model).has("pooling_type");
    if (!needs_output && !pool_.has(output)) return;

    const stored_tensor head = pool_.take(output);
    if (!result_.tied || head.format != embedding.format || !std::ranges::equal(head.bytes, embedding.bytes))
      result_.model.tensors["output.weight"] = head;
  }

  void add_block(const block_names& block, bool is_recurrent) {
    for (const auto& group : architecture_.tensors)
      for (const layer_tensor& entry : group)
        if (!is_recurrent || !entry.folder_name.starts_with("self_attn.")) add_block_tensor(block, entry);
    if (is_recurrent) translate_delta_net(result_, pool_, block);
    if (architecture_.interleaves_experts) translate_interleaved_experts(result_, pool_, block);
    if (architecture_.has_experts()) translate_experts(result_, pool_, block);
  }

  void add_prediction_block() {
    const config& settings = result_.settings;
    if (settings.count("mtp_num_hidden_layers", 1, 0) > 1) settings.refuse("mtp_num_hidden_layers", "the limit is 1");
    settings.allow_only("mtp_use_dedicated_embeddings", "false");

    const block_names block{"mtp.layers.0.", concatenate("blk.", result_.blocks, ".")};
    add_block(block, false);
    const std::int64_t width = result_.width;
    result_.model.tensors[block.gguf + "nextn.eh_proj.weight"] = pool_.take("mtp.fc.weight", {width, 2 * width});
    add_norm("mtp.pre_fc_norm_embedding.weight", block.gguf + "nextn.enorm.weight");
    add_norm("mtp.pre_fc_norm_hidden.weight", block.gguf + "nextn.hnorm.weight");
    add_norm("mtp.norm.weight", block.gguf + "nextn.shared_head_norm.weight");
    result_.recurrent.push_back(false);
    result_.set("block_count", result_.blocks + 1);
    result_.set("nextn_predict_layers", 1);
  }

  void add_norm(const std::string& from, const std::string& to, float gain = 1) {
    result_.add_norm(to, pool_.take_vector(from), gain);
  }

  bool has_bias(kind role) const {
    if (role == kind::fused) return false;
    if (role == kind::feed_forward) return result_.settings.flag("mlp_bias", false);
    if (architecture_.qkv_biases) return role != kind::attention_output;
    return result_.settings.flag("attention_bias", false);
  }

  void check_heads(const std::string& name, const stored_tensor& matrix, kind role) const {
    const std::int64_t heads = role == kind::query ? result_.heads : result_.kv_heads;
    const bool is_gated = role == kind::query && architecture_.is_hybrid();
    require(matrix.rows() == heads * result_.head_size * (is_gated ? 2 : 1), pool_.source(), ": tensor \"", name,
            "\" has ", matrix.rows(), " rows, but config.json calls for ", heads, " heads of ", result_.head_size,
            is_gated ? ", each with a gate of that size" : "");
  }

  void add_block_tensor(const block_names& block, const layer_tensor& entry) {
    const std::string from = concatenate(block.folder, entry.folder_name);
    const std::string to = concatenate(block.gguf, entry.gguf_name);
    if (entry.role == kind::norm) {
      add_norm(from + ".weight", to + ".weight", entry.gguf_name == "attn_q_norm" ? result_.query_gain : 1);
      return;
    }

    const stored_tensor matrix = pool_.take(from + ".weight");
    const bool is_rotated = entry.role == kind::query || entry.role == kind::key;
    if (is_rotated) check_heads(from + ".weight", matrix, entry.role);
    part_order order;
    if (is_rotated && architecture_.pairs_rope_rows && !matrix.bytes.empty()) {
      order = paired_order(matrix.rows(), result_.head_size);
      result_.add_rows(to + ".weight", matrix, 1, order);
    } else {
      result_.model.tensors[to + ".weight"] = matrix;
    }
    if (has_bias(entry.role)) add_bias(from + ".bias", to + ".bias", matrix.rows(), order);
  }

  void add_bias(const std::string& from, const std::string& to, std::int64_t rows, const part_order& order) {
    const std::vector<float> values = pool_.take_vector(from);
    require(std::ssize(values) == rows, pool_.source(), ": tensor \"", from, "\" has ", values.size(),
            " values, but its matrix has ", rows, " rows");
    result_.add_floats(to, order.empty() ? values : reordered(values, order));
  }

  translation& result_;
  const folder_format& architecture_;
  tensor_pool pool_;
};

}  // namespace

part_order paired_order(std::int64_t rows, std::int64_t head_size) {
  part_order order;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t within = row % head_size;
    order.push_back(row - within + within / 2 + within % 2 * (head_size / 2));
  }
  return order;
}

void translate_tensors(translation& result, const checkpoint& stored) {
  result.model.source = stored.source;
  result.model.storage.insert(result.model.storage.end(), stored.storage.begin(), stored.storage.end());
  tensor_translator(result, stored).run();
}

}  // namespace tgraph::detail
