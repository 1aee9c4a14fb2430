#pragma once

#include "tokenizer_data.hpp"

#include <nlohmann/json.hpp>

#include <string>

namespace tgraph::detail {

/// The tokenizer.json of a Hugging Face folder.
class tokenizer_json {
 public:
  explicit tokenizer_json(std::string path);

  /// The vocabulary, the stages before merging, and the start token if the post-processor adds one.
  tokenizer_data read_pipeline() const;

  /// A step of its own, because no merge may form a special token and other files say which those are.
  void read_merges(tokenizer_data& data) const;

 private:
  std::string path_;
  nlohmann::json document_;
};

}  // namespace tgraph::detail
