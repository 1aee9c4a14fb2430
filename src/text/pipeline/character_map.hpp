#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// SentencePiece's "precompiled" normalizer: a double-array trie from characters to their replacements.
/// It is applied as the tokenizers library does, by grapheme clusters.
class character_map {
 public:
  /// `bytes` are the trie's size, the trie, and replacements that each end in a zero. `source` names the file in
  /// errors.
  character_map(std::string_view bytes, std::string_view source);

  std::string operator()(std::string_view text, bool opens_text) const;

 private:
  /// What replaces the shortest start of `text` that the trie holds.
  std::optional<std::string_view> find(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace tgraph::detail
