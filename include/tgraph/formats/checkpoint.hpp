#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/formats/format_id.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

/// A tensor as a file holds it. The bytes may have any alignment.
struct stored_tensor {
  format_id format = format_id::f32;
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};  ///< Fastest first: a matrix is {columns, rows}.
  std::span<const std::uint8_t> bytes;
  /// For experts that are packed together with others: which rows of each matrix are meant. A count of 0 means all.
  struct {
    std::int64_t first = 0;
    std::int64_t count = 0;
  } used_rows{};
  /// For a rank's slice of a matrix: the row that it starts at, and how many the whole has. Otherwise 0.
  struct {
    std::int64_t first = 0;
    std::int64_t whole = 0;
  } share{};
  bool is_optional = false;  ///< A model may leave it unused, as it does a matrix that has been cut into parts.

  std::int64_t columns() const { return extents[0]; }
  std::int64_t rows() const { return extents[1] * extents[2] * extents[3]; }
  std::size_t row_bytes() const { return rows() == 0 ? 0 : bytes.size() / static_cast<std::size_t>(rows()); }
  const std::uint8_t* row(std::int64_t index) const {
    return bytes.data() + static_cast<std::size_t>(index) * row_bytes();
  }
};

/// A number, a string, or an array of either. A boolean is the number 0 or 1.
struct metadata_value {
  std::vector<double> numbers{};
  std::vector<std::string> strings{};
  bool is_array = false;
};

/// Writes the vector for the last token of a text. It must not throw.
using text_lookup = std::function<void(std::span<const token> text, std::span<float> vector)>;

/// A model's settings and weights, under GGUF's names whatever they were read from. Copies share the weights.
struct checkpoint {
  std::string source = "checkpoint";  ///< Names the origin in errors.
  std::map<std::string, metadata_value, std::less<>> metadata;
  std::map<std::string, stored_tensor, std::less<>> tensors;
  std::vector<std::shared_ptr<const void>> storage;  ///< Keeps the tensors' bytes alive.
  /// Set by a `prepare` whose `fed_vector` comes from the text, and not from the caller. It suits a table that is too
  /// large for a GPU.
  text_lookup look_up{};

  const metadata_value* find_metadata(std::string_view key) const {
    const auto found = metadata.find(key);
    return found == metadata.end() ? nullptr : &found->second;
  }

  const stored_tensor* find_tensor(std::string_view name) const {
    const auto found = tensors.find(name);
    return found == tensors.end() ? nullptr : &found->second;
  }

  double number(std::string_view key) const {
    const metadata_value& value = at(key);
    require(value.numbers.size() == 1, error_kind::bad_file, source, ": the setting \"", key,
            "\" should be one number");
    return value.numbers.front();
  }
  double number(std::string_view key, double fallback) const { return find_metadata(key) ? number(key) : fallback; }

  std::string_view text(std::string_view key) const {
    const metadata_value& value = at(key);
    require(value.strings.size() == 1, error_kind::bad_file, source, ": the setting \"", key,
            "\" should be one string");
    return value.strings.front();
  }
  std::string_view text(std::string_view key, std::string_view fallback) const {
    return find_metadata(key) ? text(key) : fallback;
  }

  [[gnu::cold]] void set(std::string_view key, double value) { metadata[std::string(key)] = {.numbers = {value}}; }
  [[gnu::cold]] void set(std::string_view key, std::string_view value) {
    metadata[std::string(key)] = {.strings = {std::string(value)}};
  }

  /// Adds or replaces a tensor, taking ownership of its bytes.
  [[gnu::cold]] void add_tensor(std::string_view name, format_id format, std::array<std::int64_t, 4> extents,
                                std::vector<std::uint8_t> bytes) {
    const auto owned = std::make_shared<const std::vector<std::uint8_t>>(std::move(bytes));
    storage.push_back(owned);
    tensors[std::string(name)] = {format, extents, *owned};
  }

  /// Adds or replaces a vector.
  void add_floats(std::string_view name, const std::vector<float>& values) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(values.data());
    add_tensor(name, format_id::f32, {std::ssize(values), 1, 1, 1}, {start, start + values.size() * sizeof(float)});
  }

 private:
  const metadata_value& at(std::string_view key) const {
    const metadata_value* value = find_metadata(key);
    if (value == nullptr) fail(error_kind::bad_file, source, ": the setting \"", key, "\" is missing");
    return *value;
  }
};

}  // namespace tgraph
