#include "call.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"
#include "jinja/values/strings.hpp"

#include <array>
#include <charconv>
#include <cmath>

// The filters of strings and numbers.
namespace tgraph::detail::jinja {
namespace {

value as_string(const value& input, arguments& given) {
  return input.is(kind::string) ? input : to_text(input, given.limits);
}

/// A filter that calls a string's method, after turning its input into a string.
value through_method(std::string_view method, const value& input, arguments& given) {
  return find_builtin(string_methods(), method)->function(as_string(input, given), given);
}

value trim_filter(const value& input, arguments& given) { return through_method("strip", input, given); }
value lower_filter(const value& input, arguments& given) { return through_method("lower", input, given); }
value upper_filter(const value& input, arguments& given) { return through_method("upper", input, given); }
value capitalize_filter(const value& input, arguments& given) { return through_method("capitalize", input, given); }
value safe_filter(const value& input, arguments& given) { return {to_text(input, given.limits), true}; }

value escape_filter(const value& input, arguments& given) {
  return input.is_safe() ? input : value(escape_html(to_text(input, given.limits)), true);
}

value center_filter(const value& input, arguments& given) {
  return {pad(to_text(input, given.limits), as_count(given.take("width", 80)), side::both), input.is_safe()};
}

/// Unlike the method, it starts words only after white space, a hyphen or a bracket.
value title_filter(const value& input, arguments& given) {
  bool opens = true;
  return respell(to_text(input, given.limits), [&](char32_t code) {
    const bool is_gap = is_space(code) || std::u32string_view(U"-({[<").find(code) != not_found;
    return std::optional(std::exchange(opens, is_gap) ? upper_of(code) : lower_of(code));
  });
}

value replace_filter(const value& input, arguments& given) {
  const text old = to_text(given.take("old"), given.limits);
  const text replacement = to_text(given.take("new"), given.limits);
  const value count = given.take("count", nullptr);
  const std::size_t most = count.is(kind::none) || count.as_integer() < 0 ? unlimited : as_count(count);
  return replace(to_text(input, given.limits), old.bytes(), replacement, most);
}

value indent_filter(const value& input, arguments& given) {
  const value width = given.take("width", 4);
  const text margin = width.is(kind::string) ? width.as_text() : repeat(text(" "), as_count(width));
  given.limits.scan(margin.size());
  const bool indents_first = given.take("first", false).is_true();
  const bool indents_blank = given.take("blank", false).is_true();
  const std::vector<text> lines = split_lines(text(input.as_text()).append("\n"), false);
  text result;
  for (const text& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) result.append("\n");
    if (is_first ? indents_first : indents_blank || !line.empty()) result.append(margin);
    result.append(line);
  }
  return {std::move(result), input.is_safe()};
}

value format_filter(const value& input, arguments& given) {
  std::vector<value> operands = given.take_rest();
  const value all = operands.empty() ? value(given.take_keywords()) : value(std::move(operands), kind::tuple);
  return format_with_percent(as_string(input, given), all, given.limits);
}

value default_filter(const value& input, arguments& given) {
  const value fallback = given.take("default_value", text());
  const bool replaces_false = given.take("boolean", false).is_true();
  return input.is(kind::undefined) || (replaces_false && !input.is_true()) ? fallback : input;
}

std::optional<double> real_from(const value& input) {
  if (input.is(kind::string)) return parse_real(input.as_bytes());
  if (input.is_number() || input.is(kind::undefined)) return input.as_real();
  return std::nullopt;
}

value float_filter(const value& input, arguments& given) {
  const value fallback = given.take("default", 0.0);
  const std::optional<double> number = real_from(input);
  return number ? value(*number) : fallback;
}

value int_filter(const value& input, arguments& given) {
  value fallback = given.take("default", 0);
  const int base = static_cast<int>(std::min<std::size_t>(as_count(given.take("base", 10)), 36));
  if (input.is_whole()) return input.as_integer();
  if (input.is(kind::string))
    if (const std::optional<integer> whole = parse_integer(input.as_bytes(), base)) return *whole;
  const std::optional<double> number = real_from(input);
  if (!number || !std::isfinite(*number)) return fallback;
  require(std::abs(*number) < 0x1p126, "an integer does not fit in 128 bits");
  return static_cast<integer>(*number);
}

value abs_filter(const value& input, arguments& given) {
  if (input.is(kind::real)) return std::abs(input.as_real());
  return calculate(input.as_real() < 0 ? "-" : "+", 0, input, given.limits);
}

value round_filter(const value& input, arguments& given) {
  const integer decimals = given.take("precision", 0).as_integer();
  const value method = given.take("method", text("common"));
  require(decimals >= 0 && decimals <= 100, "round takes 0 to 100 decimals");
  if (method.as_bytes() != "common") {
    require(method.as_bytes() == "ceil" || method.as_bytes() == "floor", "round's method is common, ceil or floor");
    const double scale = std::pow(10, static_cast<double>(decimals));
    const double scaled = input.as_real() * scale;
    return (method.as_bytes() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale + 0.0;
  }
  if (input.is_whole()) return input.as_integer();
  // Through decimal digits, so that it rounds the exact value as Python does.
  char digits[512];
  const int precision = static_cast<int>(decimals);
  const char* end = std::to_chars(digits, std::end(digits), input.as_real(), std::chars_format::fixed, precision).ptr;
  return *parse_real({digits, end});
}

value attr_filter(const value& input, arguments& given) {
  const value name = given.take("name");
  const bool is_key = input.is(kind::dict) && !has_method(input, name.as_bytes());
  return is_key ? value::undefined(name.as_bytes()) : attribute_of(input, name.as_bytes());
}

constexpr auto scalar_filter_table = std::to_array<builtin>({
    {"abs", abs_filter},       {"attr", attr_filter},       {"capitalize", capitalize_filter},
    {"center", center_filter}, {"d", default_filter},       {"default", default_filter},
    {"e", escape_filter},      {"escape", escape_filter},   {"float", float_filter},
    {"format", format_filter}, {"indent", indent_filter},   {"int", int_filter},
    {"lower", lower_filter},   {"replace", replace_filter}, {"round", round_filter},
    {"safe", safe_filter},     {"string", as_string},       {"title", title_filter},
    {"tojson", to_json},       {"trim", trim_filter},       {"upper", upper_filter},
});

}  // namespace

std::span<const builtin> scalar_filters() { return scalar_filter_table; }

}  // namespace tgraph::detail::jinja
