#pragma once

#include "io/json.hpp"
#include "text/tokenizer_data.hpp"

#include <string_view>

// The stages of a tokenizer.json round its model. Each may be null, one step or a "Sequence" of steps.
// A wrong layout throws nlohmann's exceptions.
namespace tgraph::detail {

void read_normalizer(const nlohmann::json& stage, tokenizer_data& data);

/// Returns whether it is byte-level.
bool read_pre_tokenizer(const nlohmann::json& stage, tokenizer_data& data);

/// It needs the vocabulary.
void read_post_processor(const nlohmann::json& stage, tokenizer_data& data);

[[noreturn]] void refuse_step(std::string_view source, const char* what, const nlohmann::json& value);

}  // namespace tgraph::detail
