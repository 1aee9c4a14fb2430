#include "character_map.hpp"

#include "text/utf8.hpp"
#include "unicode.hpp"

#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace tgraph::detail {
namespace {

constexpr std::size_t longest_replacement = 255;

/// A node of the trie, or the leaf that holds a node's value.
struct trie_unit {
  std::uint32_t bits;

  std::uint32_t label() const { return bits & 0x800000FF; }  // The top bit marks a leaf, which no byte leads to.
  bool has_leaf() const { return (bits & 0x100) != 0; }
  std::uint32_t offset() const { return bits >> 10 << ((bits & 0x200) != 0 ? 8 : 0); }
  std::uint32_t value() const { return bits & 0x7FFFFFFF; }
};

}  // namespace

character_map::character_map(std::string_view bytes, std::string_view source) {
  std::uint32_t trie_bytes = 0;
  if (bytes.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  require(trie_bytes != 0 && trie_bytes % sizeof(std::uint32_t) == 0 && trie_bytes <= bytes.size() - sizeof trie_bytes,
          source, ": the normalizer's precompiled_charsmap is damaged: it has ", bytes.size(), " bytes for a trie of ",
          trie_bytes);
  units_.resize(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(units_.data(), bytes.data() + sizeof trie_bytes, trie_bytes);
  replacements_ = bytes.substr(sizeof trie_bytes + trie_bytes);

  for (std::size_t begin = 0, end = 0; begin < replacements_.size(); begin = end + 1) {
    end = std::min(replacements_.find('\0', begin), replacements_.size());
    require(end - begin <= longest_replacement, source, ": the normalizer's precompiled_charsmap has a replacement of ",
            end - begin, " bytes; the limit is ", longest_replacement);
  }
}

std::optional<std::string_view> character_map::find(std::string_view text) const {
  const auto at = [&](std::size_t index) { return trie_unit{index < units_.size() ? units_[index] : 0xFFFFFFFF}; };
  std::size_t node = at(0).offset();
  for (const unsigned char byte : text) {
    const trie_unit unit = at(node ^= byte);
    if (byte == 0 || unit.label() != byte) break;
    node ^= unit.offset();
    if (unit.has_leaf() && at(node).value() < replacements_.size()) return replacements_.c_str() + at(node).value();
  }
  return std::nullopt;
}

std::string character_map::operator()(std::string_view text, bool /*opens_text*/) const {
  constexpr std::size_t longest_cluster = 5;
  std::string output;
  while (!text.empty()) {
    std::string_view cluster = text.substr(0, first_grapheme_size(text));
    text.remove_prefix(cluster.size());
    if (const auto whole = cluster.size() <= longest_cluster ? find(cluster) : std::nullopt) {
      output += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view single = cluster.substr(0, first_character(cluster).size);
      output += find(single).value_or(single);
      cluster.remove_prefix(single.size());
    }
  }
  return output;
}

}  // namespace tgraph::detail
