#pragma once

#include "schema.hpp"

#include <tgraph/grammar/grammar.hpp>

// Answers, in the JSON of XGrammar's structural tags.
namespace tgraph::detail {

ordered_json schema_format(ordered_json schema, std::string_view style = "json");
ordered_json calls_format(const reply_syntax& syntax, std::span<const std::string> tools, const tool_choice& choice);

/// The text of an answer, with the marker that it starts with.
ordered_json text_format(const reply_syntax& syntax, ordered_json text);

/// A whole answer, which may reason first.
ordered_json answer_format(const reply_syntax& syntax, ordered_json rest);

}  // namespace tgraph::detail
