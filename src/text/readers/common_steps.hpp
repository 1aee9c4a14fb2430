#pragma once

#include "text/tokenizer_data.hpp"

#include <string_view>

// Steps that a tokenizer.json names, and that a GGUF file implies. Each function appends some to `data`.
namespace tgraph::detail {

struct bert_normalizer {
  bool cleans;
  bool spaces_out_han;
  bool strips_accents;
  bool lowers_case;
};

void add_bert_normalizer(tokenizer_data& data, const bert_normalizer& settings);

/// Words end at white space, and each punctuation mark is one.
void add_bert_pre_tokenizer(tokenizer_data& data);

/// Writes spaces as SentencePiece does. `scheme` says which words open with one: "always", "first" or "never".
void add_metaspace(tokenizer_data& data, std::string_view scheme, bool splits);

void add_splitter(tokenizer_data& data, std::string_view expression,
                  splitter::matches treatment = splitter::matches::isolated);

/// A normalizer.
void add_replacement(tokenizer_data& data, std::string_view expression, std::string_view replacement);

}  // namespace tgraph::detail
