#pragma once

#include "io/json.hpp"
#include "tokenizer_data.hpp"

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
  json_document document_;
};

}  // namespace tgraph::detail
