#pragma once

#include <tgraph/base/portability.hpp>

#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace tgraph::detail {

/// Notices damage and mix-ups, but not forgery. Saved sequences hold its values, so it must never change.
class running_hash {
 public:
  template <std::integral Integer> running_hash& add(Integer number) {
    const std::uint64_t product = (value_ ^ static_cast<std::uint64_t>(number)) * 0x9E3779B97F4A7C15U;
    value_ = product ^ product >> 32;
    return *this;
  }

  running_hash& add(std::span<const byte> bytes) {
    add(bytes.size());
    for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, bytes.data(), 8);
      add(eight);
    }
    for (const byte last : bytes) add(last);
    return *this;
  }

  running_hash& add(std::string_view text) { return add({reinterpret_cast<const byte*>(text.data()), text.size()}); }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0x7467726170680001U;
};

}  // namespace tgraph::detail
