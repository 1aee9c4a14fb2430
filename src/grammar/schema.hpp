#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace tgraph::detail {

using ordered_json = nlohmann::ordered_json;

/// Keeps the order of the keys, which is that of the answer. `what` names it in errors.
ordered_json parse_grammar_json(std::string_view text, std::string_view what);

/// Refuses what XGrammar would pass over, and spells out what it would take in another sense.
ordered_json enforceable(ordered_json schema);

}  // namespace tgraph::detail
