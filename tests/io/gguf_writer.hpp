#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "files.hpp"

namespace tgraph::testing {

inline std::string counted(const std::string& text) { return raw<std::uint64_t>(text.size()) + text; }

inline std::string array_of(std::uint32_t type, std::uint64_t count, const std::string& items) {
  return raw(type) + raw(count) + items;
}

/// Writes what it is told to, valid or not.
struct gguf_writer {
  enum type : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

  struct tensor {
    std::string name;
    std::vector<std::uint64_t> extents;
    std::string bytes;
    format_id format = format_id::f32;
    std::uint64_t offset_error = 0;
  };

  std::vector<tensor> tensors{};
  std::vector<std::string> settings{};
  std::uint32_t version = 3;
  std::size_t alignment = 32;

  gguf_writer& set(const std::string& key, std::uint32_t value_type, const std::string& value) {
    settings.push_back(counted(key) + raw(value_type) + value);
    return *this;
  }

  gguf_writer& shard(std::uint16_t index, std::uint16_t count, std::int32_t total_tensors) {
    set("split.no", u16, raw(index)).set("split.count", u16, raw(count));
    return set("split.tensors.count", i32, raw(total_tensors));
  }

  std::string padded(const std::string& text) const {
    return text + std::string((alignment - text.size() % alignment) % alignment, '\0');
  }

  std::string bytes() const {
    std::string header =
        "GGUF" + raw(version) + raw<std::uint64_t>(tensors.size()) + raw<std::uint64_t>(settings.size());
    for (const std::string& setting : settings) header += setting;
    std::string data;
    for (const tensor& entry : tensors) {
      header += counted(entry.name) + raw(static_cast<std::uint32_t>(entry.extents.size()));
      for (const std::uint64_t extent : entry.extents) header += raw(extent);
      header += raw(static_cast<std::uint32_t>(entry.format)) + raw<std::uint64_t>(data.size() + entry.offset_error);
      data += padded(entry.bytes);
    }
    return tensors.empty() ? header : padded(header) + data;
  }
};

}  // namespace tgraph::testing
