#include "operators.hpp"
#include "printing.hpp"
#include "strings.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

namespace tgraph::detail::jinja {
namespace {

void check_overflow(bool overflowed) { require(!overflowed, "an integer does not fit in 128 bits"); }

integer power(integer base, integer exponent) {
  integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) check_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

integer calculate_integers(std::string_view symbol, integer left, integer right) {
  if (symbol == "**") return power(left, right);
  if (symbol == "//" || symbol == "%") {
    require(right != 0, "division by zero");
    if (right == -1) return symbol == "%" ? 0 : calculate_integers("-", 0, left);
    const bool rounds_down = left % right != 0 && (left < 0) != (right < 0);
    return symbol == "%" ? left % right + (rounds_down ? right : 0) : left / right - (rounds_down ? 1 : 0);
  }
  integer result = 0;
  check_overflow(symbol == "+"   ? __builtin_add_overflow(left, right, &result)
                 : symbol == "-" ? __builtin_sub_overflow(left, right, &result)
                                 : __builtin_mul_overflow(left, right, &result));
  return result;
}

double calculate_reals(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "**") return std::pow(left, right);
  require(right != 0, "division by zero");
  if (symbol == "/") return left / right;

  // The remainder takes the divisor's sign.
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (symbol == "%") return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

bool is_list_or_tuple(const value& item) { return item.is(kind::list) || item.is(kind::tuple); }

value concatenated(const value& left, const value& right, budget& limits) {
  if (left.is(kind::string)) {
    const bool is_safe = left.is_safe() || right.is_safe();
    text sum;
    for (const value* part : {&left, &right}) {
      if (is_safe) limits.scan(part->as_text().size());
      is_safe && !part->is_safe() ? sum.append(escape_html(part->as_text())) : sum.append(part->as_text());
    }
    return {std::move(sum), is_safe};
  }
  if (!right.is(left.type())) right.reject(described(left.type()));
  std::vector<value> sum(left.items().begin(), left.items().end());
  sum.insert(sum.end(), right.items().begin(), right.items().end());
  return {std::move(sum), left.type()};
}

value repeated(const value& unit, std::size_t times, budget& limits) {
  if (unit.is(kind::string)) {
    text result = repeat(unit.as_text(), times);
    limits.scan(result.size());
    return {std::move(result), unit.is_safe()};
  }
  std::vector<value> result;
  for (; times > 0 && !unit.items().empty() && result.size() <= max_items; --times)
    result.insert(result.end(), unit.items().begin(), unit.items().end());
  return {std::move(result), unit.type()};
}

std::partial_ordering order_numbers(const value& left, const value& right) {
  if (left.is_whole() && right.is_whole()) return left.as_integer() <=> right.as_integer();
  return left.as_real() <=> right.as_real();
}

bool are_equal(const value& left, const value& right, budget& limits) {
  limits.spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(order_numbers(left, right));
  if (left.type() != right.type()) return false;
  if (left.is(kind::undefined) || left.is_same(right)) return true;
  if (left.is(kind::string)) {
    limits.copy(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_bytes() == right.as_bytes();
  }
  if (left.is(kind::dict)) {
    return length_of(left) == length_of(right) && std::ranges::all_of(left.as_dict().entries(), [&](const auto& entry) {
             if (entry.first.is(kind::string)) limits.copy(entry.first.as_text().size());
             const value* other = right.as_dict().find(entry.first);
             return other != nullptr && are_equal(entry.second, *other, limits);
           });
  }
  if (!left.has_items() || left.is(kind::iterator) || left.is(kind::dict_values)) return false;
  const auto same = [&](const value& a, const value& b) { return are_equal(a, b, limits); };
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), same);
  return std::ranges::is_permutation(left.items(), right.items(), same);
}

std::partial_ordering order_of(const value& left, const value& right, budget& limits) {
  limits.spend(1);
  if (left.is(kind::string)) {
    limits.copy(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_bytes() <=> right.as_bytes();
  }
  if (!is_list_or_tuple(left)) return order_numbers(left, right);
  if (!right.is(left.type())) right.reject(described(left.type()));
  for (std::size_t i = 0; i < std::min(left.items().size(), right.items().size()); ++i)
    if (!are_equal(left.items()[i], right.items()[i], limits))
      return order_of(left.items()[i], right.items()[i], limits);
  return left.items().size() <=> right.items().size();
}

bool holds(const value& owner, const value& sought, budget& limits) {
  if (sought.is(kind::string)) limits.copy(sought.as_text().size());
  if (owner.is(kind::undefined)) return false;
  if (owner.is(kind::string)) {
    limits.copy(owner.as_text().size());
    return find_first(owner.as_bytes(), sought.as_bytes()) != not_found;
  }
  if (owner.is(kind::dict)) return owner.as_dict().find(sought) != nullptr;
  if (!owner.has_items()) owner.reject("a string, a list or a dict");
  const std::span<const value> items = owner.items();
  const auto found = std::ranges::find_if(items, [&](const value& item) { return are_equal(item, sought, limits); });
  owner.consume(static_cast<std::size_t>(found - items.begin()) + 1);
  return found != items.end();
}

}  // namespace

value calculate(std::string_view symbol, const value& left, const value& right, budget& limits) {
  const auto is_sequence = [](const value& item) { return item.is(kind::string) || is_list_or_tuple(item); };
  if (symbol == "+" && is_sequence(left)) return concatenated(left, right, limits);
  if (symbol == "*" && is_sequence(left)) return repeated(left, as_count(right), limits);
  if (symbol == "*" && is_sequence(right)) return repeated(right, as_count(left), limits);
  if (symbol == "%" && left.is(kind::string)) return format_with_percent(left, right, limits);
  if (left.is_whole() && right.is_whole() && symbol != "/" && (symbol != "**" || right.as_integer() >= 0))
    return calculate_integers(symbol, left.as_integer(), right.as_integer());
  const double first = left.as_real();
  return calculate_reals(symbol, first, right.as_real());
}

bool compare(std::string_view symbol, const value& left, const value& right, budget& limits) {
  if (symbol == "==" || symbol == "!=") return are_equal(left, right, limits) == (symbol == "==");
  if (symbol.ends_with("in")) return holds(right, left, limits) == (symbol == "in");
  const std::partial_ordering order = order_of(left, right, limits);
  if (std::is_eq(order)) return symbol.ends_with('=');
  return symbol.starts_with('<') ? std::is_lt(order) : std::is_gt(order);
}

}  // namespace tgraph::detail::jinja
