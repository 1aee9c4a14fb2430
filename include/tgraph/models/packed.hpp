#pragma once

#include <tgraph/error.hpp>
#include <tgraph/formats/checkpoint.hpp>

#include <cstdint>
#include <initializer_list>
#include <string>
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

/// Names the parts of a layer's matrix, and of its bias. It does nothing if the file has them already. The rows may
/// be `groups` runs that each have all the parts, and only then are they copied.
template <int = 0>
void cut_rows(checkpoint& file, int layer, const char* whole, std::initializer_list<row_range> parts, int groups = 1) {
  std::int64_t total = 0;
  bool has_all = true;
  for (const row_range& part : parts) {
    require(part.rows > 0, file.source, ": the settings leave no rows for \"", name_in_layer(layer, part.name), "\"");
    total += part.rows;
    has_all = has_all && file.find_tensor(name_in_layer(layer, part.name)) != nullptr;
  }
  for (int axis = 0; axis < 2 && !has_all; ++axis) {
    const char* ending = axis == 0 ? ".bias" : ".weight";
    const std::string name = name_in_layer(layer, whole, ending);
    const stored_tensor* found = file.find_tensor(name);
    require(found != nullptr || axis == 0, file.source, ": the tensor \"", name, "\" is missing");
    if (found == nullptr) continue;
    require(found->extents[axis] % groups == 0 && found->extents[axis] / groups == total, file.source,
            ": the tensor \"", name, "\" has ", found->extents[axis], " rows, but the settings call for ",
            static_cast<double>(total) * groups);
    const stored_tensor packed = *found;
    const std::size_t row_bytes = packed.bytes.size() / (total * groups);
    std::size_t first = 0;
    for (const row_range& part : parts) {
      const auto run = [&](int group) {
        return packed.bytes.subspan((group * total + first) * row_bytes, part.rows * row_bytes);
      };
      stored_tensor& cut = file.tensors[name_in_layer(layer, part.name, ending)] = packed;
      cut.extents[axis] = part.rows * groups;
      cut.bytes = run(0);
      if (groups > 1) {
        std::vector<std::uint8_t> bytes;
        for (int group = 0; group < groups; ++group) bytes.insert(bytes.end(), run(group).begin(), run(group).end());
        file.add_tensor(name_in_layer(layer, part.name, ending), cut.format, cut.extents, std::move(bytes));
      }
      first += part.rows;
    }
  }
}

/// If a layer has `whole`, names the first and the second half of each of its experts. It copies nothing.
inline void halve_experts(checkpoint& file, int layer, const char* whole, const char* first, const char* second) {
  const stored_tensor* found = file.find_tensor(name_in_layer(layer, whole));
  if (found == nullptr) return;
  const std::int64_t half = found->extents[1] / 2;
  require(found->extents[1] % 2 == 0, file.source, ": the tensor \"", name_in_layer(layer, whole),
          "\" has an odd number of rows");
  (file.tensors[name_in_layer(layer, first)] = *found).used_rows = {0, half};
  (file.tensors[name_in_layer(layer, second)] = *found).used_rows = {half, half};
}

}  // namespace tgraph::models
