#pragma once

#include "folder_settings.hpp"
#include "text/pipeline/vocabulary.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace tgraph::detail {

/// An added token as any of a folder's files describes it: a spelling, or an object with "content" and flags.
vocabulary_entry describe_added_token(const nlohmann::json& value, bool is_special);

/// The tokens that a folder lists outside tokenizer.json, read as transformers does: from tokenizer_config.json, and
/// unless that has an "added_tokens_decoder", from special_tokens_map.json and added_tokens.json.
class listed_tokens {
 public:
  listed_tokens(const std::filesystem::path& folder, const folder_settings& config);

  /// The spelling under a name such as "bos_token". Empty if there is none.
  std::string named(const char* key) const;

  /// A token that the vocabulary has keeps its id. The others get the next free ones, in the order of their own.
  void add_to(std::vector<vocabulary_entry>& entries) const;

 private:
  const folder_settings& file_with(const char* key) const;
  void read_decoder();
  void read_special_tokens();
  void read_added_tokens_file(const folder_settings& file);

  std::vector<folder_settings> files_;       ///< The first is tokenizer_config.json, and the last has the last word.
  std::vector<vocabulary_entry> described_;  ///< These replace what tokenizer.json says of the same tokens.
  std::vector<vocabulary_entry> mentioned_;  ///< These do not.
};

}  // namespace tgraph::detail
