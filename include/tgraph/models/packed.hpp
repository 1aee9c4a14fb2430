#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/supported.hpp>

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// For `prepare`: giving names to the parts of tensors that files pack together.
namespace tgraph::models {

struct row_range {
  const char* name;
  std::int64_t rows;
};

inline std::string name_in_layer(int layer, const char* name, const char* ending = ".weight") {
  return detail::concatenate("blk.", layer, ".", name, ending);
}

inline bool has_matrix(const checkpoint& file, int layer, const char* name) {
  return file.find_tensor(name_in_layer(layer, name)) != nullptr;
}

/// All of a tensor's values, row after row.
inline std::vector<float> values_of(const checkpoint& file, const std::string& name) {
  const stored_tensor* found = file.find_tensor(name);
  require(found != nullptr, error_kind::bad_file, file.source, ": the tensor \"", name, "\" is missing");
  const format_info* format = find_format(found->format);
  const std::int64_t size = found->columns() * found->rows();
  require(detail::formats::supported::contains(found->format) && size <= 1 << 30 && size % format->block_values == 0 &&
              std::cmp_equal(found->bytes.size(), size / format->block_values * format->block_bytes),
          error_kind::bad_file, file.source, ": the tensor \"", name,
          "\" has a size or a format that is not supported");
  std::vector<float> values(size);
  detail::formats::decode_row(found->format, found->bytes.data(), static_cast<int>(size), values.data());
  return values;
}

/// Takes a tensor of 32-bit or 64-bit integers out of a file.
inline std::vector<double> take_integers(checkpoint& file, const std::string& name) {
  const auto entry = file.tensors.extract(name);
  require(!entry.empty(), error_kind::bad_file, file.source, ": the tensor \"", name, "\" is missing");
  const stored_tensor& tensor = entry.mapped();
  require(tensor.format == format_id::i32 || tensor.format == format_id::i64, error_kind::bad_file, file.source,
          ": the tensor \"", name, "\" should hold integers");
  std::vector<double> values;
  const auto read = [&](auto value) {
    for (std::size_t next = 0; next + sizeof value <= tensor.bytes.size(); next += sizeof value) {
      std::memcpy(&value, &tensor.bytes[next], sizeof value);
      values.push_back(static_cast<double>(value));
    }
  };
  tensor.format == format_id::i32 ? read(std::int32_t{}) : read(std::int64_t{});
  return values;
}

/// Reads a tensor's values as `matrices` of `rows` each.
inline void reshape(checkpoint& file, const std::string& name, std::int64_t rows, std::int64_t matrices = 1) {
  const auto found = file.tensors.find(name);
  require(found != file.tensors.end(), error_kind::bad_file, file.source, ": the tensor \"", name, "\" is missing");
  stored_tensor& tensor = found->second;
  const std::int64_t size = tensor.columns() * tensor.rows();
  require(rows > 0 && size % (rows * matrices) == 0, error_kind::bad_file, file.source, ": the ", size,
          " values of the tensor \"", name, "\" do not make ", matrices, " times ", rows, " rows");
  tensor.extents = {size / (rows * matrices), rows, matrices, 1};
}

/// Names a part of a layer's packed tensor, which from then on may go unused. A part can take the name of the whole.
inline void add_part(checkpoint& file, int layer, const char* whole, const char* name, const char* ending,
                     stored_tensor part) {
  const std::string whole_name = name_in_layer(layer, whole, ending);
  const std::string part_name = name_in_layer(layer, name, ending);
  require(part_name == whole_name || file.find_tensor(part_name) == nullptr, error_kind::bad_file, file.source,
          ": the tensor \"", part_name, "\" is also a part of \"", whole_name, "\"");
  file.tensors.at(whole_name).is_optional = true;
  part.is_optional = false;
  file.tensors[part_name] = part;
}

/// Gives a layer's matrix a second name, with its adapters, unless a matrix has that.
inline void alias_matrix(checkpoint& file, int layer, const char* name, const char* second) {
  if (has_matrix(file, layer, second)) return;
  for (const char* ending : {"", detail::lora_a_ending, detail::lora_b_ending, detail::lora_owners_ending})
    if (const stored_tensor* found = file.find_tensor(name_in_layer(layer, name) + ending))
      file.tensors[name_in_layer(layer, second) + ending] = *found;
}

/// Names the parts of a layer's matrix, with their biases, scales and adapters. It does nothing if the file has them
/// already. The rows may be `groups` runs that each have all the parts, and only then are they copied.
inline void cut_rows(checkpoint& file, int layer, const char* whole, std::initializer_list<row_range> parts,
                     int groups = 1) {
  std::int64_t total = 0;
  bool has_all = true;
  for (const row_range& part : parts) {
    require(part.rows > 0, error_kind::bad_file, file.source, ": the settings leave no rows for \"",
            name_in_layer(layer, part.name), "\"");
    total += part.rows;
    has_all = has_all && has_matrix(file, layer, part.name);
  }
  if (has_all) return;
  for (const char* ending : {".bias", ".weight", ".weight.lora_b"}) {
    const int axis = std::string_view(ending) == ".bias" ? 0 : 1;
    const std::string name = name_in_layer(layer, whole, ending);
    const stored_tensor* found = file.find_tensor(name);
    require(found != nullptr || std::string_view(ending) != ".weight", error_kind::bad_file, file.source,
            ": the tensor \"", name, "\" is missing");
    if (found == nullptr) continue;
    require(found->extents[axis] % groups == 0 && found->extents[axis] / groups == total, error_kind::bad_file,
            file.source, ": the tensor \"", name, "\" has ", found->extents[axis], " rows, but the settings call for ",
            static_cast<double>(total) * groups);
    const stored_tensor packed = *found;
    const std::size_t row_bytes = packed.bytes.size() / (total * groups);
    std::size_t first = 0;
    for (const row_range& part : parts) {
      const auto run = [&](int group) {
        return packed.bytes.subspan((group * total + first) * row_bytes, part.rows * row_bytes);
      };
      stored_tensor cut = packed;
      cut.extents[axis] = part.rows * groups;
      cut.bytes = run(0);
      if (groups > 1) {
        const auto bytes = std::make_shared<std::vector<std::uint8_t>>();
        for (int group = 0; group < groups; ++group) bytes->insert(bytes->end(), run(group).begin(), run(group).end());
        file.storage.push_back(bytes);
        cut.bytes = *bytes;
      }
      add_part(file, layer, whole, part.name, ending, cut);
      first += part.rows;
    }
  }
  for (const char* ending : {".scale", ".weight.lora_a", ".weight.lora_owners"})
    if (const stored_tensor* shared = file.find_tensor(name_in_layer(layer, whole, ending)))
      for (const row_range& part : parts) add_part(file, layer, whole, part.name, ending, *shared);
}

/// Transposes each of the `count` matrices that a tensor has one below another. The result is halves.
inline void transpose_each(checkpoint& file, const std::string& name, std::int64_t count) {
  const std::vector<float> values = values_of(file, name);
  const std::int64_t columns = file.tensors.at(name).columns();
  const std::int64_t rows = file.tensors.at(name).rows() / count;
  std::vector<std::uint8_t> halves(2 * values.size());
  for (std::int64_t row = 0; row < count * rows; ++row)
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::uint16_t bits = detail::narrow_to_half(values[row * columns + column]);
      std::memcpy(&halves[2 * ((row / rows * columns + column) * rows + row % rows)], &bits, sizeof bits);
    }
  file.add_tensor(name, format_id::f16, {rows, count * columns, 1, 1}, std::move(halves));
}

/// If a layer has `whole`, names the first and the second half of each of its experts. It copies nothing.
inline void halve_experts(checkpoint& file, int layer, const char* whole, const char* first, const char* second) {
  const stored_tensor* found = file.find_tensor(name_in_layer(layer, whole));
  if (found == nullptr) return;
  const std::int64_t half = found->extents[1] / 2;
  require(found->extents[1] % 2 == 0, error_kind::bad_file, file.source, ": the tensor \"", name_in_layer(layer, whole),
          "\" has an odd number of rows");
  stored_tensor part = *found;
  part.used_rows = {0, half};
  add_part(file, layer, whole, first, ".weight", part);
  part.used_rows = {half, half};
  add_part(file, layer, whole, second, ".weight", part);
}

}  // namespace tgraph::models
