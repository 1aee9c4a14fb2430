#include "safetensors.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/formats/half.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "config.hpp"
#include "json.hpp"
#include "listing.hpp"

namespace tgraph::detail {
namespace {

using nlohmann::json;

constexpr std::size_t length_bytes = sizeof(std::uint64_t);

std::string_view header_text(std::span<const std::uint8_t> bytes, const std::string& path) {
  reject_placeholder(bytes, path);
  require(bytes.size() > length_bytes, path, ": the file is truncated: it has ", bytes.size(), " bytes. ", fetch_again);
  if (bytes[length_bytes] != '{')
    fail(path, ": this is not a safetensors file: it starts with ", in_quotes(as_text(bytes).substr(0, 32)));
  const auto length = read_unaligned<std::uint64_t>(bytes.data());
  require(length <= bytes.size() - length_bytes, path, ": the file is truncated: it ends at byte ", bytes.size(),
          ", inside its header of ", length, " bytes. ", fetch_again);
  return as_text(bytes).substr(length_bytes, length);
}

/// One tensor's entry in a header.
struct entry_reader {
  const json& entry;
  const std::string& name;
  const std::string& path;
  bool may_be_quantised;

  [[noreturn]] void refuse(std::string_view cause) const { fail(path, ": tensor ", in_quotes(name), " ", cause); }

  const json& field(const char* key) const {
    if (!entry.contains(key)) refuse(concatenate("has no \"", key, "\""));
    return entry[key];
  }

  std::vector<std::uint64_t> sizes(const char* key) const {
    const json& list = field(key);
    const auto is_size = [](const json& item) { return item.is_number_unsigned(); };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size))
      refuse(concatenate("has the ", key, " ", json_excerpt(list), ", which is not a list of whole numbers"));
    return list.get<std::vector<std::uint64_t>>();
  }

  format_id format() const {
    const json& type = field("dtype");
    if (json_text(type) == "F32") return format_id::f32;
    if (json_text(type) == "F16") return format_id::f16;
    if (json_text(type) == "BF16") return format_id::bf16;
    if (json_text(type) == "U8" && (name.ends_with("_blocks") || name.ends_with("_scales"))) return byte_format;
    if (may_be_quantised && json_text(type) == "F8_E4M3" && name.ends_with(".weight")) return byte_format;
    const bool is_packed = name.ends_with(".qweight") || name.ends_with(".qzeros") || name.ends_with(".g_idx");
    if (may_be_quantised && json_text(type) == "I32" && is_packed) return format_id::i32;
    const bool is_index =
        name.ends_with(".tid2eid") || (name.find(".ple_embedding.") != std::string::npos && !name.ends_with(".weight"));
    if (json_text(type) == "I32" && is_index) return format_id::i32;
    if (json_text(type) == "I64" && is_index) return format_id::i64;
    refuse(concatenate("has the dtype ", json_excerpt(type), "; only F32, F16 and BF16 are supported"));
  }

  stored_tensor read(std::span<const std::uint8_t> file, std::size_t data_start) const {
    stored_tensor tensor;
    tensor.format = format();
    const auto shape = sizes("shape");
    if (shape.size() > tensor.extents.size())
      refuse(concatenate("has ", shape.size(), " dimensions, over the limit of 4"));
    std::copy(shape.rbegin(), shape.rend(), tensor.extents.begin());

    const std::uint64_t size = checked_size(tensor, name, path);
    const auto offsets = sizes("data_offsets");
    if (offsets.size() != 2 || offsets[1] < offsets[0] || offsets[1] - offsets[0] != size)
      refuse(concatenate("has the data_offsets ", json_excerpt(field("data_offsets")), ", but takes ", size, " bytes"));
    tensor.bytes = tensor_bytes(file, data_start, offsets[0], size, name, path);
    return tensor;
  }
};

void reject_overlaps(const checkpoint& file) {
  std::multimap<const std::uint8_t*, const decltype(file.tensors)::value_type*> by_address;
  for (const auto& entry : file.tensors)
    if (!entry.second.bytes.empty()) by_address.emplace(entry.second.bytes.data(), &entry);

  const decltype(file.tensors)::value_type* previous = nullptr;
  for (const auto& [start, entry] : by_address) {
    if (previous != nullptr && start < std::to_address(previous->second.bytes.end()))
      fail(file.source, ": the data_offsets of tensors ", in_quotes(previous->first), " and ", in_quotes(entry->first),
           " overlap");
    previous = entry;
  }
}

checkpoint read_file(const std::string& path, const tensor_filter& filter) {
  const auto file = std::make_shared<const mapped_file>(path);
  const std::string_view text = header_text(file->bytes(), path);
  const json_document header = parse_json_object(text, path);

  checkpoint result;
  result.source = path;
  result.storage.push_back(file);
  for (const auto& item : header->items()) {
    if (item.key() == "__metadata__" || !filter.is_wanted(item.key())) continue;
    const entry_reader entry{item.value(), item.key(), path, filter.may_be_quantised};
    result.tensors[item.key()] = entry.read(file->bytes(), length_bytes + text.size());
  }
  reject_overlaps(result);
  return result;
}

void add_file(checkpoint& model, const std::string& name, const tensor_filter& filter) {
  const std::string path = model.source + "/" + name;
  require(path_exists(path), path, ": this shard is missing. Download every safetensors file of the model.");
  checkpoint file = read_file(path, filter);
  model.storage.push_back(file.storage.front());
  model.tensors.merge(file.tensors);  // Leaves the duplicates behind.
  if (!file.tensors.empty())
    fail(path, ": tensor ", in_quotes(file.tensors.begin()->first), " is also in another of the folder's files");
}

void add_indexed_files(checkpoint& model, const std::string& index_path, const tensor_filter& filter) {
  const config places = config(index_path).section("weight_map");
  const std::vector<std::string> tensors = places.keys();
  require(!tensors.empty(), index_path, ": \"weight_map\" is missing or empty");

  file_names names;
  for (const std::string& tensor : tensors) {
    const std::string name = places.text(tensor);
    if (std::ranges::any_of(name, [](unsigned char letter) { return letter == '/' || letter < ' '; }))
      places.refuse(tensor, "it should name a file in the same folder");
    names.insert(name);
  }
  for (const std::string& name : names) add_file(model, name, filter);
  for (const std::string& tensor : tensors)
    if (filter.is_wanted(tensor) && model.find_tensor(tensor) == nullptr)
      places.refuse(tensor, "that file does not hold the tensor");
}

/// Every name in the series of one such as "model-00002-of-00004.safetensors". Empty for any other name.
file_names numbered_series(std::string_view name) {
  constexpr std::size_t digits = 5;
  const std::size_t separator = name.rfind("-of-");
  if (separator == std::string_view::npos || separator < digits) return {};
  const std::string_view ending = name.substr(separator);
  const std::string_view total = ending.substr(4, digits);
  int count = 0;
  if (std::from_chars(total.begin(), total.end(), count).ptr != total.end()) return {};

  file_names series;
  for (int index = 1; index <= count; ++index) {
    const std::string number = std::to_string(index);
    series.insert(
        concatenate(name.substr(0, separator - digits), std::string(digits - number.size(), '0'), number, ending));
  }
  return series;
}

/// A numbered series wins, since a folder may hold a second copy of the weights under other names.
file_names unindexed_files(const std::string& folder) {
  file_names names = list_files(folder, ".safetensors");
  require(!names.empty(), folder, ": the folder has no .safetensors file. PyTorch .bin files are not read.");
  for (const std::string& name : names)
    if (file_names series = numbered_series(name); !series.empty()) return series;
  return names;
}

}  // namespace

checkpoint read_safetensors(const std::string& path, const tensor_filter& filter) { return read_file(path, filter); }

checkpoint read_safetensors_folder(const std::string& folder, const tensor_filter& filter) {
  checkpoint model;
  model.source = folder;
  const std::string index_path = folder + "/model.safetensors.index.json";
  if (path_exists(folder + "/model.safetensors")) {
    add_file(model, "model.safetensors", filter);
  } else if (path_exists(index_path)) {
    add_indexed_files(model, index_path, filter);
  } else {
    for (const std::string& name : unindexed_files(folder)) add_file(model, name, filter);
  }
  return model;
}

}  // namespace tgraph::detail
