#include "operators.hpp"
#include "printing.hpp"
#include "strings.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace tgraph::detail::jinja {
namespace {

/// How one value is written, in either of Python's two syntaxes.
struct field_format {
  text fill{" "};
  std::optional<side> filled_side;
  bool fills_with_zeros = false;
  bool shows_plus = false;
  std::size_t width = 0;
  std::optional<std::size_t> precision;
  char type = 0;
};

bool skip_prefix(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::size_t read_count(std::string_view& rest) {
  std::size_t count = 0;
  rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), count).ptr - rest.data());
  return count;
}

void read_sizes(std::string_view& rest, field_format& format) {
  format.width = read_count(rest);
  if (skip_prefix(rest, ".")) format.precision = read_count(rest);
}

std::string format_number(const value& item, const field_format& format) {
  if (format.type == 'd') return spell_integer(item.as_integer());
  char digits[512];
  if (format.type == 'x' || format.type == 'o' || format.type == 'b') {
    const auto number = static_cast<std::int64_t>(item.as_integer());
    require(number == item.as_integer(), "an integer is too large to format");
    const int base = format.type == 'x' ? 16 : format.type == 'o' ? 8 : 2;
    return {digits, std::to_chars(digits, std::end(digits), number, base).ptr};
  }
  require(format.type == 'f' || format.type == 'e' || format.type == 'g', "the format ", in_quotes({&format.type, 1}),
          " is not supported");
  const std::size_t precision = format.precision.value_or(6);
  require(precision <= 100, "a number has more than the limit of 100 decimals");
  const auto style = format.type == 'f'   ? std::chars_format::fixed
                     : format.type == 'e' ? std::chars_format::scientific
                                          : std::chars_format::general;
  return {digits, std::to_chars(digits, std::end(digits), item.as_real(), style, static_cast<int>(precision)).ptr};
}

text format_field(const value& item, field_format format, budget& limits) {
  if (format.type == 's' || (format.type == 0 && (!item.is_number() || item.is(kind::boolean)))) {
    const text whole = to_text(item, limits);
    limits.scan(whole.size());
    return pad(whole.slice(0, offset_of(whole.bytes(), format.precision.value_or(unlimited))), format.width,
               format.filled_side.value_or(side::right), format.fill);
  }
  require(format.type != 0 || !format.precision, "a precision needs a format such as \"f\"");
  const bool is_capital = format.type == 'X';
  if (is_capital) format.type = 'x';
  text digits = format.type == 0 ? to_text(item, limits) : text(format_number(item, format));
  if (is_capital) digits = change_case(digits, letter_case::upper);

  const bool is_negative = digits.bytes().starts_with('-');
  text result(is_negative ? "-" : format.shows_plus ? "+" : "");
  const std::size_t zeros_to = format.fills_with_zeros ? format.width - std::min(format.width, result.size()) : 0;
  result.append(pad(digits.slice(is_negative ? 1 : 0, digits.size()), zeros_to, side::left, text("0")));
  return pad(result, format.width, format.filled_side.value_or(side::left), format.fill);
}

/// Reads what follows a "%".
field_format read_percent_format(std::string_view& rest) {
  field_format format;
  format.filled_side = side::left;
  for (; rest.find_first_of("-+0") == 0; rest.remove_prefix(1)) {
    if (rest[0] == '-') format.filled_side = side::right;
    format.shows_plus |= rest[0] == '+';
    format.fills_with_zeros |= rest[0] == '0';
  }
  format.fills_with_zeros &= format.filled_side == side::left;
  read_sizes(rest, format);
  require(!rest.empty(), "a format ends after its \"%\"");
  format.type = rest[0] == 'i' ? 'd' : rest[0];
  rest.remove_prefix(1);
  require(format.type != 'd' || !format.precision, "a precision for an integer is not supported");
  return format;
}

/// Reads what follows the ":" in braces.
field_format read_brace_format(const text& specification) {
  field_format format;
  std::string_view rest = specification.bytes();
  const std::size_t first = offset_of(rest, 1);
  if (rest.find_first_of("<>^", first) == first) {
    format.fill = specification.slice(0, first);
    rest.remove_prefix(first);
  }
  if (skip_prefix(rest, "<")) format.filled_side = side::right;
  if (skip_prefix(rest, ">")) format.filled_side = side::left;
  format.shows_plus = skip_prefix(rest, "+");
  format.fills_with_zeros = !format.filled_side && skip_prefix(rest, "0");
  read_sizes(rest, format);
  require(rest.size() <= 1, "the format ", in_quotes(specification.bytes()), " is not supported");
  format.type = rest.empty() ? '\0' : rest[0];
  return format;
}

/// A safe pattern escapes the strings that go into it.
value for_pattern(const value& pattern, const value& item) {
  return pattern.is_safe() && item.is(kind::string) && !item.is_safe() ? escape_html(item.as_text()) : item;
}

}  // namespace

value format_with_percent(const value& pattern, const value& operands, budget& limits) {
  const text& source = pattern.as_text();
  std::span<const value> unused = operands.is(kind::tuple) ? operands.items() : std::span(&operands, 1);
  text result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = source.bytes().find('%', done)) != not_found;) {
    limits.spend(1);
    result.append(source, done, at);
    std::string_view rest = source.bytes().substr(at + 1);
    if (skip_prefix(rest, "%")) {
      result.append(source, at, at + 1);
    } else {
      value item;
      if (skip_prefix(rest, "(")) {
        const std::string_view name = rest.substr(0, rest.find(')'));
        const value* found = operands.as_dict().find(name);
        require(found != nullptr && name.size() < rest.size(), "a format lacks its value ", in_quotes(name));
        item = *found;
        rest.remove_prefix(name.size() + 1);
      } else {
        require(!unused.empty(), "a format has too few values");
        item = unused.front();
        unused = unused.subspan(1);
      }
      field_format format = read_percent_format(rest);
      if (format.type == 'r') {
        item = to_repr(item, limits);
        format.type = 's';
      }
      if (format.type == 'd' && item.is(kind::real)) item = apply_filter("int", item, arguments(limits));
      result.append(format_field(for_pattern(pattern, item), format, limits));
    }
    done = source.size() - rest.size();
  }
  require(unused.empty() || operands.is(kind::dict), "a format has too many values");
  result.append(source, done, source.size());
  limits.scan(source.size() + result.size());
  return {std::move(result), pattern.is_safe()};
}

value format_with_braces(const value& pattern, arguments& given) {
  const std::vector<value> positional = given.take_rest();
  const dict named = given.take_keywords();
  const text& source = pattern.as_text();
  const std::string_view bytes = source.bytes();
  text result;
  std::size_t done = 0;
  for (std::size_t at = 0, next_place = 0; (at = bytes.find_first_of("{}", done)) != not_found;) {
    given.limits.spend(1);
    result.append(source, done, at);
    if (at + 1 < bytes.size() && bytes[at + 1] == bytes[at]) {
      result.append(source, at, at + 1);
      done = at + 2;
      continue;
    }
    const std::size_t end = bytes.find('}', at);
    require(bytes[at] == '{' && end != not_found, "a format has a single brace");
    const std::size_t colon = std::min(bytes.substr(0, end).find(':', at), end);
    std::string_view name = bytes.substr(at + 1, colon - at - 1);
    const bool is_repr = name.ends_with("!r");
    if (is_repr || name.ends_with("!s")) name.remove_suffix(2);

    std::string_view rest = name;
    const std::size_t place = name.empty() ? next_place++ : read_count(rest);
    const value* item = !rest.empty() ? named.find(name) : place < positional.size() ? &positional[place] : nullptr;
    require(item != nullptr, "a format lacks its value ", in_quotes(name));
    result.append(format_field(for_pattern(pattern, is_repr ? to_repr(*item, given.limits) : *item),
                               read_brace_format(source.slice(std::min(colon + 1, end), end)), given.limits));
    done = end + 1;
  }
  result.append(source, done, source.size());
  return {std::move(result), pattern.is_safe()};
}

}  // namespace tgraph::detail::jinja
