#pragma once

#include "text/pipeline/splitter.hpp"
#include "text/pipeline/vocabulary.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// GGUF stores only the name of a BPE tokenizer's pre-tokenizer. This is what a name stands for.
struct pre_tokenizer {
  struct split {
    std::string expression;
    splitter::matches treatment = splitter::matches::isolated;
  };

  std::string_view names;  ///< With spaces between them.
  std::vector<split> splits{};
  alphabet letters = alphabet::bytes;
  bool composes = false;
  bool prefers_whole_words = false;
  bool adds_start = false;
};

std::optional<pre_tokenizer> find_pre_tokenizer(std::string_view name);

}  // namespace tgraph::detail
