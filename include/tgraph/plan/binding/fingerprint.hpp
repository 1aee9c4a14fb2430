#pragma once

#include <tgraph/base/hash.hpp>
#include <tgraph/formats/checkpoint.hpp>

#include <bit>
#include <cstdint>

// What a saved sequence knows its model by.
namespace tgraph::detail {

/// Of every tensor's name, shape and format, and three samples of its values. Reading all would slow every load.
inline std::uint64_t fingerprint_weights(const checkpoint& file) {
  running_hash hash;
  for (const auto& [name, tensor] : file.tensors) {
    hash.add(name).add(static_cast<int>(tensor.format));
    for (const std::int64_t extent : tensor.extents) hash.add(extent);
    const std::size_t sample = lesser<std::size_t>(tensor.bytes.size(), 256);
    for (std::size_t half = 0; half <= 2; ++half)
      hash.add(tensor.bytes.subspan((tensor.bytes.size() - sample) * half / 2, sample));
  }
  return hash.value();
}

/// Of the architecture's own settings.
inline std::uint64_t fingerprint_settings(const checkpoint& file, std::string_view architecture) {
  running_hash hash;
  for (const auto& [key, value] : file.metadata) {
    if (!key.starts_with(architecture)) continue;
    hash.add(key);
    for (const double number : value.numbers) hash.add(std::bit_cast<std::uint64_t>(number));
    for (const std::string& text : value.strings) hash.add(text);
  }
  return hash.value();
}

}  // namespace tgraph::detail
