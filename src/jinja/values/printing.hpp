#pragma once

#include "jinja/builtins/call.hpp"
#include "value.hpp"

#include <optional>
#include <string>
#include <string_view>

// Values as text, exactly as Python writes them, and back.
namespace tgraph::detail::jinja {

/// `str(x)`. It refuses what Python would print with its address.
text to_text(const value& item, budget& limits);

/// `repr(x)`.
text to_repr(const value& item, budget& limits);

std::string spell_integer(integer number);
std::string spell_real(double number);

/// `int(x, base)` and `float(x)`: nothing if it is not such a number.
std::optional<integer> parse_integer(std::string_view spelling, int base = 10);
std::optional<double> parse_real(std::string_view spelling);

/// `pattern % operands`.
value format_with_percent(const value& pattern, const value& operands, budget& limits);

/// `pattern.format(...)`.
value format_with_braces(const value& pattern, arguments& given);

/// `json.dumps`, as transformers' `tojson` filter calls it.
value to_json(const value& item, arguments& given);

/// Reads JSON whose strings are all the caller's. `source` names it in errors.
value from_json(std::string_view json, std::string_view source);

}  // namespace tgraph::detail::jinja
