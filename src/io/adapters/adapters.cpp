#include "adapters.hpp"

#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/formats/half.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/models/packed.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include "../listing.hpp"

namespace tgraph::detail {
namespace {

template <class Value> std::vector<byte> bytes_of(const std::vector<Value>& values) {
  const auto* start = reinterpret_cast<const byte*>(values.data());
  return {start, start + values.size() * sizeof(Value)};
}

float_matrix read_half_of_pair(const checkpoint& file, const std::string& name) {
  std::vector<float> values = models::values_of(file, name);
  const stored_tensor& tensor = file.tensors.at(name);
  require(!values.empty() && tensor.rows() == tensor.extents[1], file.source, ": the tensor ", in_quotes(name),
          " is not one matrix; adapters of experts and of convolutions are not supported");
  require(std::ranges::all_of(values, [](float value) { return std::abs(value) <= 65504; }), file.source,
          ": the tensor ", in_quotes(name), " has a value that is too large, or is not a number");
  return {tensor.rows(), tensor.columns(), std::move(values)};
}

adapter_pairs read_adapter(std::string path, const checkpoint& base, const open_options& options) {
  for (const std::string_view part : {"adapter_config.json", "adapter_model.safetensors"})
    if (path.ends_with(part) && !is_folder(path)) path = concatenate(path.substr(0, path.size() - part.size()), ".");
  if (!is_folder(path)) return read_gguf_adapter(path, base);
  const file_names files = list_files(path, ".gguf");
  if (files.size() == 1 && !path_exists(path + "/adapter_config.json"))
    return read_gguf_adapter(concatenate(path, "/", *files.begin()), base);
  return read_peft_adapter(path, base, options);
}

/// The ranks of all adapters of one matrix.
struct stacked_pairs {
  std::int64_t columns;
  std::vector<std::uint16_t> a{};
  std::vector<std::vector<float>> rows_of_b;
  std::vector<float> owners{};

  void add(const low_rank_pair& pair, int adapter) {
    for (const float value : pair.a.values) a.push_back(narrow_to_half(value));
    for (std::size_t i = 0; i < pair.b.values.size(); ++i)
      rows_of_b[i / pair.b.columns].push_back(static_cast<float>(pair.b.values[i] * pair.factor));
    owners.resize(owners.size() + pair.a.rows, static_cast<float>(adapter));
  }

  void write(checkpoint& model, const std::string& name) const {
    std::vector<float> b;
    for (const std::vector<float>& row : rows_of_b) b.insert(b.end(), row.begin(), row.end());
    model.add_tensor(name + lora_a_ending, format_id::f16, {columns, std::ssize(owners), 1, 1}, bytes_of(a));
    model.add_tensor(name + lora_b_ending, format_id::f32, {std::ssize(owners), std::ssize(rows_of_b), 1, 1},
                     bytes_of(b));
    model.add_floats(name + lora_owners_ending, owners);
  }
};

}  // namespace

low_rank_pair read_pair(const checkpoint& file, const std::string& a, const std::string& b) {
  low_rank_pair pair{read_half_of_pair(file, a), read_half_of_pair(file, b)};
  require(pair.a.rows == pair.b.columns, file.source, ": the tensor ", in_quotes(a), " has a rank of ", pair.a.rows,
          ", but ", in_quotes(b), " one of ", pair.b.columns);
  return pair;
}

void add_adapters(checkpoint& model, const open_options& options) {
  if (options.adapters.empty()) return;
  require(options.adapters.size() <= most_adapters, "there are ", options.adapters.size(), " adapters, but at most ",
          most_adapters, " are supported");
  std::map<std::string, stacked_pairs> stacks;
  for (int index = 0; const adapter_file& each : options.adapters) {
    require(std::isfinite(each.scale), each.path, ": the adapter's scale is ", each.scale);
    const adapter_pairs pairs = read_adapter(each.path, model, options);
    require(!pairs.empty(), each.path, ": the adapter changes no matrix of the text model");
    for (const auto& [name, pair] : pairs) {
      if (!stacks.contains(name))
        stacks[name] = {.columns = pair.a.columns, .rows_of_b = std::vector<std::vector<float>>(pair.b.rows)};
      stacked_pairs& stack = stacks.at(name);
      require(stack.columns == pair.a.columns && std::ssize(stack.rows_of_b) == pair.b.rows, each.path,
              ": an earlier adapter has another shape for ", in_quotes(name), "; they were made for different models");
      require(std::ssize(stack.owners) + pair.a.rows <= most_adapter_ranks, each.path, ": the adapters of ",
              in_quotes(name), " have over ", most_adapter_ranks, " ranks together");
      stack.add(pair, index);
    }
    model.set(adapter_scale_key(index++), each.scale);
  }
  model.set(adapter_count_key, static_cast<double>(options.adapters.size()));
  for (const auto& [name, stack] : stacks) stack.write(model, name);
}

}  // namespace tgraph::detail
