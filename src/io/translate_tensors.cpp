#include <tgraph/error.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/io/checks.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "translation.hpp"

namespace tgraph::detail {
namespace {

using kind = block_tensor::kind;

/// The wrappers around the text model vary with the class that saved it, and with its version.
std::string_view without_wrappers(std::string_view name) {
  while (name.starts_with("model.") || name.starts_with("language_model.")) name.remove_prefix(name.find('.') + 1);
  return name;
}

bool is_unused(std::string_view name) {
  return name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.") ||
         name.ends_with("rotary_emb.inv_freq");
}

class tensor_translator {
 public:
  tensor_translator(translation& result, const checkpoint& stored) : result_(result), source_(stored.source) {
    for (const auto& [full_name, tensor] : stored.tensors) {
      const std::string_view name = without_wrappers(full_name);
      if (!is_unused(name) && !remaining_.emplace(name, tensor).second)
        fail(source_, ": tensor ", in_quotes(name), " appears twice");
    }
  }

  void run() {
    add_embeddings();
    add_norm("norm.weight", "output_norm.weight", 1);
    for (int block = 0; block < result_.blocks; ++block)
      for (const auto& group : result_.architecture->tensors)
        for (const block_tensor& entry : group) add_block_tensor(block, entry);

    if (!remaining_.empty())
      fail(source_, ": tensor ", in_quotes(remaining_.begin()->first), " has no place in the ",
           result_.architecture->model_type, " model that config.json describes");
  }

 private:
  stored_tensor take(const std::string& name) {
    const auto entry = remaining_.extract(name);
    require(!entry.empty(), source_, ": tensor \"", name, "\" is missing, though config.json calls for it");
    return entry.mapped();
  }

  std::vector<float> take_vector(const std::string& name) {
    const stored_tensor tensor = take(name);
    require(tensor.rows() == 1, source_, ": tensor \"", name, "\" should be a vector");
    std::vector<float> values(static_cast<std::size_t>(tensor.columns()));
    widen_floats(tensor.format, tensor.bytes.data(), values);
    return values;
  }

  void add_embeddings() {
    const std::string input = "embed_tokens.weight";
    const std::string output = "lm_head.weight";
    // A tied matrix may be saved under either name, or under both.
    const bool only_output = result_.tied && remaining_.contains(output) && !remaining_.contains(input);
    const stored_tensor embedding = take(only_output ? output : input);
    result_.model.tensors["token_embd.weight"] = embedding;
    result_.set("vocab_size", static_cast<double>(embedding.rows()));
    if (result_.tied && !remaining_.contains(output)) return;

    const stored_tensor head = take(output);
    if (!result_.tied || head.format != embedding.format || !std::ranges::equal(head.bytes, embedding.bytes))
      result_.model.tensors["output.weight"] = head;
  }

  void add_norm(const std::string& from, const std::string& to, float gain) {
    std::vector<float> values = take_vector(from);
    for (float& value : values) value = (value + result_.architecture->norm_offset) * gain;
    result_.add_vector(to, values);
  }

  bool has_bias(kind role) const {
    if (role == kind::fused) return false;
    if (role == kind::feed_forward) return result_.settings.flag("mlp_bias", false);
    if (result_.architecture->qkv_biases) return role != kind::attention_output;
    return result_.settings.flag("attention_bias", false);
  }

  void add_block_tensor(int block, const block_tensor& entry) {
    const std::string from = concatenate("layers.", block, ".", entry.folder_name);
    const std::string to = concatenate("blk.", block, ".", entry.gguf_name);
    if (entry.role == kind::norm) {
      add_norm(from + ".weight", to + ".weight", entry.gguf_name == "attn_q_norm" ? result_.query_gain : 1);
      return;
    }

    const stored_tensor matrix = take(from + ".weight");
    result_.model.tensors[to + ".weight"] = matrix;
    const bool is_rotated = entry.role == kind::query || entry.role == kind::key;
    if (is_rotated) {
      const std::int64_t heads = entry.role == kind::query ? result_.heads : result_.kv_heads;
      require(matrix.rows() == heads * result_.head_size, source_, ": tensor \"", from, ".weight\" has ", matrix.rows(),
              " rows, but config.json calls for ", heads, " heads of ", result_.head_size);
    }
    const bool is_paired = is_rotated && result_.architecture->pairs_rope_rows;
    if (is_paired) result_.reorder[to + ".weight"] = result_.head_size;
    if (has_bias(entry.role)) add_bias(from + ".bias", to + ".bias", matrix.rows(), is_paired);
  }

  void add_bias(const std::string& from, const std::string& to, std::int64_t rows, bool is_paired) {
    const std::vector<float> stored = take_vector(from);
    require(std::ssize(stored) == rows, source_, ": tensor \"", from, "\" has ", stored.size(),
            " values, but its matrix has ", rows, " rows");
    std::vector<float> values = stored;
    if (is_paired)
      for (std::int64_t row = 0; row < rows; ++row)
        values.begin()[row] = stored.begin()[unpaired_row(row, result_.head_size)];
    result_.add_vector(to, values);
  }

  translation& result_;
  std::string_view source_;
  std::map<std::string_view, stored_tensor> remaining_;
};

}  // namespace

void translate_tensors(translation& result, const checkpoint& stored) {
  result.model.source = stored.source;
  result.model.storage.insert(result.model.storage.end(), stored.storage.begin(), stored.storage.end());
  tensor_translator(result, stored).run();
}

}  // namespace tgraph::detail
