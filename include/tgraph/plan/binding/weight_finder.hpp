#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/formats/supported.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/plan/binding/rope_table.hpp>
#include <tgraph/plan/binding/unused_tensors.hpp>
#include <tgraph/plan/bound_model.hpp>

#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace tgraph::detail {

inline constexpr int largest_extent = 1 << 24;
inline constexpr int expert_row_multiple = 16;

/// Finds a graph's weights and settings in a file, checks them, and adds them to a model's matrices and constants.
class weight_finder {
 public:
  weight_finder(const checkpoint& file, bound_model& model) : file_(file), model_(model) {
    std::array<float, most_experts_used> every_choice{};  // For `stacked_matmul`.
    std::iota(every_choice.begin(), every_choice.end(), 0.0F);
    add_constant(every_choice.data(), sizeof every_choice);
  }

  void bind(const slot& leaf, int layer, bound_value& value) {
    value.name = leaf.name;
    const settings known(file_, layer == none ? 0 : layer);
    switch (leaf.role) {
      case role::matrix: return bind_matrix(layer, value);
      case role::experts: return bind_experts(layer, value);
      case role::state: value.number = model_.info.snapshots; return;
      case role::vector: return bind_vector(find_tensor(layer, value.name), value);
      case role::number: return bind_number(leaf, known, value);
      case role::angles: return bind_angles(rope_table(known, leaf.name), value);
      default: value.shape.rows = 0;
    }
  }

  /// For a matrix that is bound. A scale of several values stays unused, and so is refused later.
  void bind_scale(bound_value& matrix) {
    const std::string name = scale_name_of(matrix.name);
    const stored_tensor* found = file_.find_tensor(name);
    if (found == nullptr || found->extents != stored_tensor().extents) return;
    formats::decode_row(found->format, check_tensor(name, found).bytes.data(), 1, &matrix.scale);
    require(__builtin_isfinite(matrix.scale), file_.source, ": the tensor \"", name, "\" is not a finite number");
  }

  /// For a matrix that is bound, with its scale. The update joins the product before that scale.
  void bind_adapter(bound_value& matrix) {
    bound_adapter found;
    const stored_tensor* parts[3];
    bound_value* values[] = {&found.a, &found.b, &found.owners};
    for (int i = 0; i < 3; ++i) {
      parts[i] = file_.find_tensor(values[i]->name = matrix.name + lora_endings[i]);
      if (parts[i] == nullptr) return;  // Any others stay unused, and so are refused.
    }
    for (int i = 0; i < 3; ++i) check_tensor(values[i]->name, parts[i]);
    const auto [columns, rows] = matrix.shape;
    const auto ranks = static_cast<int>(parts[0]->rows());
    require(parts[0]->columns() == columns && parts[1]->rows() == rows, file_.source,
            ": an adapter is for a matrix of ", parts[1]->rows(), " by ", parts[0]->columns(), ", but \"", matrix.name,
            "\" is ", rows, " by ", columns, "; it was made for another model");
    bool is_valid = ranks <= most_adapter_ranks && parts[1]->columns() == ranks && parts[2]->columns() == ranks &&
                    parts[2]->rows() == 1 && matrix.scale != 0;
    std::vector<float> line(ranks);
    if (is_valid) formats::decode_row(parts[2]->format, parts[2]->bytes.data(), ranks, line.data());
    for (const float owner : line)
      is_valid = is_valid && owner >= 0 && owner < static_cast<float>(model_.info.adapter_scales.size());
    require(is_valid, file_.source, ": the tensors of the adapters of \"", matrix.name, "\" do not agree");

    bind_vector(*parts[2], found.owners);
    found.a.shape = {columns, ranks};
    found.a.matrix = add_matrix(*parts[0]);
    std::vector<float> by_ranks(std::size_t{1} * ranks * rows);
    for (int row = 0; row < rows; ++row) {
      formats::decode_row(parts[1]->format, parts[1]->row(row), ranks, line.data());
      for (int rank = 0; rank < ranks; ++rank) by_ranks[std::size_t{1} * rank * rows + row] = line[rank] / matrix.scale;
    }
    found.b.shape = {rows, ranks};
    found.b.offset = add_constant(by_ranks.data(), by_ranks.size() * sizeof(float));
    found.matrix = matrix.matrix;
    matrix.adapter = static_cast<int>(model_.adapters.size());
    model_.adapters.push_back(std::move(found));
  }

  const used_names& used() const { return used_; }

 private:
  /// Replaces `name` by the tensor's full name.
  const stored_tensor& find_tensor(int layer, std::string& name) {
    const std::string own = layer == none ? name : concatenate("blk.", layer, ".", name);
    for (const std::string& full : {concatenate(own, ".weight"), own, concatenate(name, ".weight")}) {
      if (const stored_tensor* found = file_.find_tensor(full)) return check_tensor(name = full, found);
    }
    fail(file_.source, ": the tensor \"", own, ".weight\" is missing");
  }

  const stored_tensor& check_tensor(const std::string& name, const stored_tensor* found) {
    used_.insert(name);
    const stored_tensor& tensor = *found;
    const format_info* format = find_format(tensor.format);
    require(formats::supported::contains(tensor.format), file_.source, ": the tensor \"", name, "\" is in the format ",
            format != nullptr ? format->name : "?",
            ", which is not supported; use a file in Q4_K_M or Q8_0, for example");
    std::int64_t rows = 1;
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t extent = tensor.extents[axis];
      require(extent >= 1 && extent <= largest_extent && (rows *= axis > 0 ? extent : 1) <= largest_extent,
              file_.source, ": the tensor \"", name, "\" should have from 1 to ", largest_extent, " rows and columns");
    }
    require(
        tensor.columns() % format->block_values == 0 &&
            std::cmp_equal(tensor.bytes.size(), tensor.columns() / format->block_values * format->block_bytes * rows),
        file_.source, ": the tensor \"", name, "\" has ", tensor.bytes.size(), " bytes, which do not make ", rows,
        " rows of ", tensor.columns(), " values in ", format->name);
    return tensor;
  }

  int add_matrix(const stored_tensor& tensor) {
    std::size_t place = 0;
    while (place < model_.matrices.size() && !is_same_matrix(model_.matrices[place], tensor)) ++place;
    if (place == model_.matrices.size()) model_.matrices.push_back(tensor);
    return static_cast<int>(place);
  }

  void bind_experts(int layer, bound_value& value) {
    stored_tensor tensor = find_tensor(layer, value.name);
    const std::int64_t count = tensor.extents[2] * tensor.extents[3];
    const std::int64_t rows = tensor.used_rows.count != 0 ? tensor.used_rows.count : tensor.extents[1];
    require(count <= most_experts, file_.source, ": the tensor \"", value.name, "\" has ", count,
            " experts, but at most ", most_experts, " are supported");
    require(tensor.used_rows.first >= 0 && rows > 0 && rows <= tensor.extents[1] - tensor.used_rows.first, file_.source,
            ": the tensor \"", value.name, "\" lacks some of the rows that it is said to use");
    if (tensor.used_rows.first % expert_row_multiple != 0 || tensor.extents[1] % expert_row_multiple != 0)
      tensor = padded_experts(tensor, rows);
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(rows)};
    value.number = static_cast<double>(count);
    value.first_row = static_cast<int>(tensor.used_rows.first);
    value.expert_stride = static_cast<int>(tensor.extents[1]);
    value.matrix = add_matrix(tensor);
    bind_bias(value, static_cast<int>(count));
  }

  /// A copy in which each expert starts a tile. Zero bytes are zeros in every format.
  stored_tensor padded_experts(const stored_tensor& tensor, std::int64_t rows) {
    const std::int64_t count = tensor.rows() / tensor.extents[1];
    const std::int64_t stride = round_up(rows, expert_row_multiple);
    const auto bytes = std::make_shared<std::vector<byte>>(count * stride * tensor.row_bytes());
    for (std::int64_t expert = 0; expert < count; ++expert)
      std::memcpy(&(*bytes)[expert * stride * tensor.row_bytes()],
                  tensor.row(expert * tensor.extents[1] + tensor.used_rows.first), rows * tensor.row_bytes());
    model_.storage.push_back(bytes);
    return {tensor.format, {tensor.columns(), stride, count, 1}, *bytes};
  }

  void bind_matrix(int layer, bound_value& value) {
    const stored_tensor& tensor = find_tensor(layer, value.name);
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(tensor.rows())};
    value.share = {static_cast<int>(tensor.share.first), static_cast<int>(tensor.share.whole)};
    value.first_row = value.share.first;
    value.matrix = add_matrix(tensor);
    bind_bias(value, 1);
  }

  void bind_bias(bound_value& value, int matrices) {
    const std::string bias_name = bias_name_of(value.name);
    if (const stored_tensor* found = file_.find_tensor(bias_name)) {
      bound_value bias;
      bind_vector(check_tensor(bias.name = bias_name, found), bias);
      require(bias.shape == shape{value.shape.rows, matrices}, file_.source, ": the tensor \"", bias_name, "\" has ",
              bias.shape.size(), " values, but ",
              matrices == 1 ? "its matrix has " : concatenate("each of ", matrices, " experts has "), value.shape.rows,
              " rows");
      value.offset = bias.offset;
    }
  }

  void bind_vector(const stored_tensor& tensor, bound_value& value) {
    require(tensor.columns() * tensor.rows() <= largest_extent, file_.source, ": the tensor \"", value.name,
            "\" is too large for a vector");
    value.shape = {static_cast<int>(tensor.columns()), static_cast<int>(tensor.rows())};
    value.is_constant = true;
    // One copy of a vector that layers share stays in the device's cache.
    const auto [known, is_new] = vector_offsets_.try_emplace(value.name);
    if (is_new) {
      std::vector<float> floats(value.shape.size());
      formats::decode_row(tensor.format, tensor.bytes.data(), value.shape.size(), floats.data());
      known->second = add_constant(floats.data(), floats.size() * sizeof(float));
    }
    value.offset = known->second;
  }

  void bind_number(const slot& leaf, const settings& known, bound_value& value) {
    const bool is_literal = value.name.empty();
    const bool takes_default = is_literal || (leaf.has_default && !known.has(leaf.name));
    value.number = takes_default ? leaf.default_number : known.number(leaf.name);
    value.name = is_literal ? concatenate(value.number) : known.full_key(leaf.name);
    used_.insert(value.name);
    const auto narrow = static_cast<float>(value.number);
    require(is_literal || __builtin_isfinite(narrow), file_.source, ": the setting \"", value.name, "\" is ",
            value.number, ", which is too large for a float");
    value.offset = add_constant(&narrow, sizeof narrow);
    value.is_constant = true;
  }

  void bind_angles(rope_table table, bound_value& value) {
    value.shape = {table.dimensions, table.sectioned_pairs()};
    value.angles = {nullptr, table.dimensions, table.magnitude};
    model_.info.short_rope_limit = lesser(model_.info.short_rope_limit, table.short_limit);
    // Layers mostly agree, and one copy stays in the device's cache.
    if (table.pairs != last_table_.pairs) {
      last_table_offset_ = add_constant(table.pairs.data(), table.pairs.size() * sizeof(rope_pair));
      last_table_ = std::move(table);
    }
    value.offset = last_table_offset_;
  }

  /// Constants are aligned and padded for 16-byte loads.
  std::size_t add_constant(const void* data, std::size_t bytes) {
    const std::size_t offset = model_.constants.size();
    model_.constants.resize(offset + round_up(bytes, 16));
    std::memcpy(&model_.constants[offset], data, bytes);
    return offset;
  }

  const checkpoint& file_;
  bound_model& model_;
  used_names used_;
  std::map<std::string, std::size_t> vector_offsets_;
  rope_table last_table_;
  std::size_t last_table_offset_ = 0;
};

}  // namespace tgraph::detail
