#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// A setting that must fit GGUF's UINT32, or `fallback` if it is absent.
inline std::uint32_t whole_setting(const checkpoint& file, std::string_view key, std::uint32_t fallback) {
  const double value = file.number(key, fallback);
  require(value >= 0 && value < 0x1p32 && value == static_cast<std::uint32_t>(value), file.source, ": the setting \"",
          key, "\" should be a whole number below 2^32, but is ", value);
  return static_cast<std::uint32_t>(value);
}

/// Reads one GGUF file, which may be a shard. The tensors point into the bytes given.
class gguf_parser {
 public:
  static constexpr std::uint32_t default_alignment = 32;
  static constexpr std::uint64_t max_settings = 1U << 20;
  static constexpr std::uint64_t max_array_values = 1U << 24;  ///< Over all of a file's arrays.
  static constexpr std::uint64_t max_name_bytes = 65535;
  static constexpr std::uint64_t max_string_bytes = 1U << 28;

  gguf_parser(std::span<const std::uint8_t> bytes, std::string source) : bytes_(bytes) {
    result_.source = std::move(source);
    read_signature();
    const std::uint64_t tensors = read_count("the number of tensors", max_tensors);
    const std::uint64_t settings = read_count("the number of settings", max_settings);
    for (std::uint64_t index = 0; index < settings; ++index) read_setting();
    for (std::uint64_t index = 0; index < tensors; ++index) read_tensor_entry();
  }

  /// The header alone: its tensors have no bytes yet.
  const checkpoint& settings() const { return result_; }

  /// Finds the tensors' bytes. For a later shard, `model_alignment` is what the first declares.
  checkpoint finish(std::uint32_t model_alignment = default_alignment) && {
    locate_tensors(alignment(model_alignment));
    return std::move(result_);
  }

 private:
  enum class value_type : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

  struct placement {
    std::string_view name;
    stored_tensor* tensor;
    std::uint64_t offset;
    std::uint64_t size;
  };

  const std::string& source() const { return result_.source; }

  std::span<const std::uint8_t> take(std::uint64_t count) {
    require(count <= bytes_.size() - position_, source(), ": the file is truncated: it ends at byte ", bytes_.size(),
            ", inside its header. ", fetch_again);
    position_ += count;
    return bytes_.subspan(position_ - count, count);
  }

  template <class T>
    requires std::is_trivially_copyable_v<T>
  T read() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::uint64_t read_count(const char* what, std::uint64_t limit) {
    const auto count = read<std::uint64_t>();
    require(count <= limit, source(), ": ", what, " at byte ", position_ - sizeof count, " is ", count,
            ", over the limit of ", limit, ". The file is probably damaged.");
    return count;
  }

  std::string_view read_name() { return as_text(take(read_count("the length of a name", max_name_bytes))); }

  void read_signature() {
    const std::string_view magic = as_text(bytes_).substr(0, 4);
    if (magic != "GGUF") reject_placeholder(bytes_, source());
    require(magic != "tjgg" && magic != "fmgg" && magic != "lmgg", source(),
            ": this is an old GGML file, from before GGUF. Get a GGUF version of the model.");
    require(magic == "GGUF" || !std::string_view(source()).ends_with(".safetensors"), source(),
            ": a safetensors file is only part of a model. Give the folder that holds it and config.json.");
    if (!std::string_view("GGUF").starts_with(magic))
      fail(source(), ": this is not a GGUF file: it starts with ", in_quotes(as_text(bytes_).substr(0, 32)));
    take(4);

    const auto version = read<std::uint32_t>();
    require(version == 0 || (version & 0xffffffU) != 0, source(),
            ": this GGUF file is big-endian. Get or convert to a little-endian one.");
    require(version == 2 || version == 3, source(), ": GGUF version ", version, " is too ", version < 2 ? "old" : "new",
            "; versions 2 and 3 are supported");
  }

  double read_number(value_type type, std::string_view key) {
    switch (type) {
      case value_type::u8: return read<std::uint8_t>();
      case value_type::i8: return read<std::int8_t>();
      case value_type::u16: return read<std::uint16_t>();
      case value_type::i16: return read<std::int16_t>();
      case value_type::u32: return read<std::uint32_t>();
      case value_type::i32: return read<std::int32_t>();
      case value_type::u64: return static_cast<double>(read<std::uint64_t>());
      case value_type::i64: return static_cast<double>(read<std::int64_t>());
      case value_type::f32: return read<float>();
      case value_type::f64: return read<double>();
      case value_type::boolean: return read<std::uint8_t>() != 0 ? 1 : 0;
      case value_type::array:
        fail(source(), ": the setting ", in_quotes(key), " is an array of arrays, which is not supported");
      default:
        fail(source(), ": the setting ", in_quotes(key), " has the unknown type id ", static_cast<std::uint32_t>(type));
    }
  }

  void read_setting() {
    const std::string_view key = read_name();
    const auto [entry, is_new] = result_.metadata.try_emplace(std::string(key));
    if (!is_new) fail(source(), ": the setting ", in_quotes(key), " appears twice");

    metadata_value& value = entry->second;
    auto type = read<value_type>();
    std::uint64_t count = 1;
    if (type == value_type::array) {
      value.is_array = true;
      type = read<value_type>();
      count = read_count("the length of an array", max_array_values - array_values_);
      array_values_ += count;
    }
    // Nothing is reserved: memory grows only with the bytes that are really there.
    for (std::uint64_t index = 0; index < count; ++index) {
      if (type == value_type::string) {
        value.strings.emplace_back(as_text(take(read_count("the length of a string", max_string_bytes))));
      } else {
        value.numbers.push_back(read_number(type, key));
      }
    }
  }

  void read_tensor_entry() {
    const std::string_view name = read_name();
    const auto [entry, is_new] = result_.tensors.try_emplace(std::string(name));
    if (!is_new) fail(source(), ": tensor ", in_quotes(name), " appears twice");

    stored_tensor& tensor = entry->second;
    const auto dimensions = read<std::uint32_t>();
    if (dimensions > tensor.extents.size())
      fail(source(), ": tensor ", in_quotes(name), " has ", dimensions, " dimensions, over the limit of 4");
    for (std::uint32_t axis = 0; axis < dimensions; ++axis) tensor.extents[axis] = read<std::int64_t>();
    tensor.format = read<format_id>();
    const auto offset = read<std::uint64_t>();
    placements_.push_back({name, &tensor, offset, checked_size(tensor, name, source())});
  }

  static std::uint64_t padded(std::uint64_t size, std::uint64_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
  }

  // Some writers pad a later shard as the first declares, others to the default, and neither says so.
  // The file's size tells them apart.
  std::uint32_t alignment(std::uint32_t model_alignment) const {
    std::uint64_t size_if_inherited = padded(position_, model_alignment);
    for (const placement& place : placements_) size_if_inherited += padded(place.size, model_alignment);
    const std::uint32_t fallback = size_if_inherited == bytes_.size() ? model_alignment : default_alignment;

    const std::uint32_t result = whole_setting(result_, "general.alignment", fallback);
    require(result != 0, source(), ": the setting \"general.alignment\" is 0");
    return result;
  }

  void locate_tensors(std::uint32_t alignment) {
    const std::uint64_t data_start = padded(position_, alignment);
    for (const placement& place : placements_) {
      if (place.offset % alignment != 0)
        fail(source(), ": tensor ", in_quotes(place.name), " has the offset ", place.offset,
             ", which is not a multiple of the file's alignment, ", alignment);
      place.tensor->bytes = tensor_bytes(bytes_, data_start, place.offset, place.size, place.name, source());
    }
  }

  std::span<const std::uint8_t> bytes_;
  std::size_t position_ = 0;
  std::uint64_t array_values_ = 0;
  std::vector<placement> placements_;
  checkpoint result_;
};

}  // namespace tgraph::detail
