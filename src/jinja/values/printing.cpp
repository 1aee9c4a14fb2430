#include "printing.hpp"

#include "strings.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

namespace tgraph::detail::jinja {
namespace {

std::string python_escape(char32_t code) {
  if (code == '\n' || code == '\r' || code == '\t') return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
  char spelling[16];
  const char* format = code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x";
  static_cast<void>(std::snprintf(spelling, sizeof spelling, format, static_cast<unsigned>(code)));
  return spelling;
}

class repr_writer {
 public:
  explicit repr_writer(budget& limits) : limits_(limits) {}

  void write(const value& item) {
    limits_.spend(1);
    switch (item.type()) {
      case kind::undefined: out.append("Undefined"); return;
      case kind::none: out.append("None"); return;
      case kind::boolean: out.append(item.is_true() ? "True" : "False"); return;
      case kind::integer: out.append(spell_integer(item.as_integer())); return;
      case kind::real: out.append(spell_real(item.as_real())); return;
      case kind::string: return write_string(item);
      case kind::list: return write_items("[", item, "]");
      case kind::tuple: return write_items("(", item, item.items().size() == 1 ? ",)" : ")");
      case kind::dict_keys: return write_items("dict_keys([", item, "])");
      case kind::dict_values: return write_items("dict_values([", item, "])");
      case kind::dict_items: return write_items("dict_items([", item, "])");
      case kind::dict: return write_dict(item.as_dict());
      default: item.reject("something to print");
    }
  }

  text out;

 private:
  void write_string(const value& item) {
    const std::string_view bytes = item.as_bytes();
    limits_.scan(bytes.size());
    const std::string_view quote = bytes.find('\'') != not_found && bytes.find('"') == not_found ? "\"" : "'";
    out.append(item.is_safe() ? "Markup(" : "").append(quote);
    out.append(respell(item.as_text(), [&](char32_t code) -> std::optional<std::string> {
      if (code == '\\' || code == static_cast<char32_t>(quote[0])) return std::string{'\\', static_cast<char>(code)};
      return is_printable(code) ? std::nullopt : std::optional(python_escape(code));
    }));
    out.append(quote).append(item.is_safe() ? ")" : "");
  }

  void write_items(std::string_view opening, const value& owner, std::string_view closing) {
    out.append(opening);
    for (const value& item : owner.items()) {
      if (&item != owner.items().data()) out.append(", ");
      write(item);
    }
    out.append(closing);
  }

  void write_dict(const dict& owner) {
    out.append("{");
    for (const dict::entry& entry : owner.entries()) {
      if (&entry != owner.entries().data()) out.append(", ");
      write(entry.first);
      out.append(": ");
      write(entry.second);
    }
    out.append("}");
  }

  budget& limits_;
};

/// In lower case, and without the white space round it, a plus sign, or the underscores between its digits.
std::string bare_number(std::string_view spelling) {
  std::string bare(change_case(strip(text(spelling)), letter_case::lower).bytes());
  if (bare.starts_with('+') && !bare.starts_with("+-")) bare.erase(0, 1);
  const bool has_stray_underscore = bare.starts_with('_') || bare.ends_with('_') || bare.find("__") != not_found;
  if (!has_stray_underscore) std::erase(bare, '_');
  return bare;
}

}  // namespace

text to_text(const value& item, budget& limits) {
  if (item.is(kind::undefined)) return {};
  if (!item.is(kind::string)) return to_repr(item, limits);
  limits.copy(item.as_text().size());
  return item.as_text();
}

text to_repr(const value& item, budget& limits) {
  repr_writer writer(limits);
  writer.write(item);
  return std::move(writer.out);
}

std::string spell_integer(integer number) {
  std::string digits;
  for (integer rest = number; rest != 0 || digits.empty(); rest /= 10)
    digits += static_cast<char>('0' + std::abs(static_cast<int>(rest % 10)));
  if (number < 0) digits += '-';
  return {digits.rbegin(), digits.rend()};
}

std::string spell_real(double number) {
  if (std::isnan(number)) return "nan";
  const bool is_fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  char digits[40];
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string spelling(digits, std::to_chars(digits, std::end(digits), number, format).ptr);
  if (is_fixed && spelling.find('.') == not_found) spelling += ".0";
  return spelling;
}

std::optional<integer> parse_integer(std::string_view spelling, int base) {
  const std::string bare = bare_number(spelling);
  const int sign = bare.starts_with('-') ? -1 : 1;
  std::string_view digits = std::string_view(bare).substr(sign < 0 ? 1 : 0);
  for (const auto& [prefix, its_base] : {std::pair("0b", 2), std::pair("0o", 8), std::pair("0x", 16)}) {
    if (!digits.starts_with(prefix) || (base != 0 && base != its_base)) continue;
    digits.remove_prefix(2);
    base = its_base;
    break;
  }
  if (base == 0) base = 10;
  constexpr std::string_view all_digits = "0123456789abcdefghijklmnopqrstuvwxyz";
  if (digits.empty() || base < 2 || digits.find_first_not_of(all_digits.substr(0, base)) != not_found)
    return std::nullopt;

  integer number = 0;
  for (const char digit : digits) {
    const bool overflows = __builtin_mul_overflow(number, integer{base}, &number) ||
                           __builtin_add_overflow(number, sign * static_cast<int>(all_digits.find(digit)), &number);
    require(!overflows, "the integer ", in_quotes(spelling), " does not fit in 128 bits");
  }
  return number;
}

std::optional<double> parse_real(std::string_view spelling) {
  const std::string bare = bare_number(spelling);
  double number = 0;
  const auto [end, status] = std::from_chars(bare.data(), bare.data() + bare.size(), number);
  if (status == std::errc::invalid_argument || end != bare.data() + bare.size()) return std::nullopt;
  if (status == std::errc{}) return number;
  return std::copysign(bare.find("e-") == not_found ? HUGE_VAL : 0, bare.starts_with('-') ? -1 : 1);
}

}  // namespace tgraph::detail::jinja
