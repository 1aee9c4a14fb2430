#pragma once

#include <tgraph/io/open.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "files.hpp"

namespace tgraph::testing {

struct folder_tensor {
  std::vector<int> shape;
  std::vector<float> values;
  std::string dtype = "F32";
  std::string packed{};  ///< In place of the values.

  /// Every value of row `r` is `first + r`. A vector counts as one value a row.
  static folder_tensor numbered(const std::vector<int>& shape, float first = 0) {
    folder_tensor result{shape, {}};
    const int row_size = std::accumulate(shape.begin() + 1, shape.end(), 1, std::multiplies());
    for (int row = 0; row < shape[0]; ++row)
      result.values.insert(result.values.end(), row_size, first + static_cast<float>(row));
    return result;
  }

  std::string bytes() const {
    if (!packed.empty()) return packed;
    if (dtype == "F32") return raw(values);
    std::string result;
    for (const float value : values)
      result += raw(dtype == "F16" ? detail::narrow_to_half(value)
                                   : static_cast<std::uint16_t>(detail::bits_of(value) >> 16));
    return result;
  }
};

using folder_tensors = std::map<std::string, folder_tensor>;

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  return raw<std::uint64_t>(header.size()) + header + data;
}

inline std::string safetensors_file(const folder_tensors& tensors) {
  std::string header = R"({"__metadata__": {"format": "pt"})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    std::string shape;
    for (const int extent : tensor.shape) shape += detail::concatenate(shape.empty() ? "" : ",", extent);
    const std::size_t start = data.size();
    data += tensor.bytes();
    header += detail::concatenate(",\"", name, R"(": {"dtype": ")", tensor.dtype, R"(", "shape": [)", shape,
                                  R"(], "data_offsets": [)", start, ",", data.size(), "]}");
  }
  return safetensors_file(header + "}", data);
}

/// A Hugging Face folder: width 32, two query heads and one KV head of 8, a feed-forward width of 40, 5 tokens.
struct model_folder : temporary_folder {
  std::map<std::string, std::string> settings = {
      // The values are JSON text.
      {"hidden_size", "32"},        {"intermediate_size", "40"}, {"num_attention_heads", "2"},
      {"num_key_value_heads", "1"}, {"head_dim", "8"},           {"max_position_embeddings", "8192"}};
  folder_tensors tensors;

  explicit model_folder(const std::string& type = "llama", int blocks = 2) : blocks_(blocks) {
    settings["model_type"] = detail::concatenate("\"", type, "\"");
    settings["num_hidden_layers"] = std::to_string(blocks);
    tensors["model.embed_tokens.weight"] = folder_tensor::numbered({5, 32});
    tensors["lm_head.weight"] = folder_tensor::numbered({5, 32}, 10);
    tensors["model.norm.weight"] = folder_tensor::numbered({32});
    add("input_layernorm.weight", {32}, 1);
    add("post_attention_layernorm.weight", {32}, 2);
    add("self_attn.o_proj.weight", {32, 16});
    add("mlp.down_proj.weight", {32, 40});
    if (type == "phi3") {
      add("self_attn.qkv_proj.weight", {32, 32});
      add("mlp.gate_up_proj.weight", {80, 32});
      return;
    }
    add("self_attn.q_proj.weight", {16, 32});
    add("self_attn.k_proj.weight", {8, 32}, 20);
    add("self_attn.v_proj.weight", {8, 32}, 30);
    add("mlp.gate_proj.weight", {40, 32}, 40);
    add("mlp.up_proj.weight", {40, 32}, 50);
    if (type == "qwen2") add_qkv_biases();
    if (type == "qwen3" || type == "gemma3_text") {
      add("self_attn.q_norm.weight", {8}, 3);
      add("self_attn.k_norm.weight", {8}, 4);
    }
    if (type == "gemma3_text") {
      add("pre_feedforward_layernorm.weight", {32}, 5);
      add("post_feedforward_layernorm.weight", {32}, 6);
    }
  }

  /// Adds a tensor to every block.
  void add(const std::string& name, const std::vector<int>& shape, float first = 0) {
    for (int block = 0; block < blocks_; ++block)
      tensors[detail::concatenate("model.layers.", block, ".", name)] = folder_tensor::numbered(shape, first);
  }

  void add_qkv_biases() {
    add("self_attn.q_proj.bias", {16});
    add("self_attn.k_proj.bias", {8});
    add("self_attn.v_proj.bias", {8});
  }

  std::string config_text() const {
    std::string text;
    for (const auto& [key, value] : settings)
      text += detail::concatenate(text.empty() ? "{\n\"" : ",\n\"", key, "\": ", value);
    return text + "\n}\n";
  }

  void save() const {
    write("config.json", config_text());
    write("model.safetensors", safetensors_file(tensors));
  }

  checkpoint open(const open_options& options = {}) const {
    save();
    return open_checkpoint(path(), options);
  }

  /// The error for the files as they are now.
  std::string failure() const {
    std::string message = error_of([&] { open_checkpoint(path()); });
    CHECK_THAT(message, Catch::Matchers::StartsWith(path()));
    return message;
  }

  std::string failure_after_save() const {
    save();
    return failure();
  }

 private:
  int blocks_;
};

/// The first value of each row, or all of a vector.
inline std::vector<float> row_labels(const checkpoint& file, const std::string& name) {
  const stored_tensor& tensor = file.tensors.at(name);
  const std::vector<float> values = floats_of(file, name);
  const auto step = static_cast<std::size_t>(tensor.rows() == 1 ? 1 : tensor.columns());
  std::vector<float> labels;
  for (std::size_t index = 0; index < values.size(); index += step) labels.push_back(values[index]);
  return labels;
}

}  // namespace tgraph::testing
