#include "call.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"

#include <algorithm>
#include <array>

// What Jinja calls tests, as in `x is defined`.
namespace tgraph::detail::jinja {
namespace {

template <kind Type> value is_kind(const value& input, arguments& /*given*/) { return input.is(Type); }

template <bool Truth> value is_exactly(const value& input, arguments& /*given*/) { return input.is_same(Truth); }

value is_defined(const value& input, arguments& /*given*/) { return !input.is(kind::undefined); }
value is_a_number(const value& input, arguments& /*given*/) { return input.is_number(); }
value is_escaped(const value& input, arguments& /*given*/) { return input.is_safe(); }
value is_same_as(const value& input, arguments& given) { return input.is_same(given.take("other")); }
value is_a_filter(const value& input, arguments& /*given*/) { return has_filter(input.as_bytes()); }
value is_a_test(const value& input, arguments& /*given*/) { return has_test(input.as_bytes()); }

// An undefined value passes the next three, as it does in Jinja2.
value is_a_sequence(const value& input, arguments& /*given*/) {
  return input.is_indexed() || input.is(kind::string) || input.is(kind::dict) || input.is(kind::undefined);
}

value is_iterable(const value& input, arguments& given) {
  return input.has_items() || is_a_sequence(input, given).is_true();
}

value can_be_called(const value& input, arguments& /*given*/) {
  return input.is(kind::object) ? input.as_object().is_callable() : input.is(kind::method) || input.is(kind::undefined);
}

template <int Remainder> value has_parity(const value& input, arguments& given) {
  return compare("==", calculate("%", input, 2, given.limits), Remainder, given.limits);
}

value is_divisible(const value& input, arguments& given) {
  return compare("==", calculate("%", input, given.take("num"), given.limits), 0, given.limits);
}

template <bool Upper> value has_case(const value& input, arguments& given) {
  return call_method(to_text(input, given.limits), Upper ? "isupper" : "islower", arguments(given.limits));
}

constexpr auto test_table = std::to_array<builtin>({
    {"boolean", is_kind<kind::boolean>},
    {"callable", can_be_called},
    {"defined", is_defined},
    {"divisibleby", is_divisible},
    {"escaped", is_escaped},
    {"even", has_parity<0>},
    {"false", is_exactly<false>},
    {"filter", is_a_filter},
    {"float", is_kind<kind::real>},
    {"integer", is_kind<kind::integer>},
    {"iterable", is_iterable},
    {"lower", has_case<false>},
    {"mapping", is_kind<kind::dict>},
    {"none", is_kind<kind::none>},
    {"number", is_a_number},
    {"odd", has_parity<1>},
    {"sameas", is_same_as},
    {"sequence", is_a_sequence},
    {"string", is_kind<kind::string>},
    {"test", is_a_test},
    {"true", is_exactly<true>},
    {"undefined", is_kind<kind::undefined>},
    {"upper", has_case<true>},
});

/// The operator that a test stands for, or nothing.
std::string_view comparison_named(std::string_view name) {
  using alias = std::pair<std::string_view, std::string_view>;
  constexpr auto aliases = std::to_array<alias>({{"eq", "=="},
                                                 {"equalto", "=="},
                                                 {"ne", "!="},
                                                 {"lt", "<"},
                                                 {"lessthan", "<"},
                                                 {"le", "<="},
                                                 {"gt", ">"},
                                                 {"greaterthan", ">"},
                                                 {"ge", ">="},
                                                 {"in", "in"}});
  for (const auto& [word, symbol] : aliases)
    if (name == word || name == symbol) return symbol;
  return {};
}

}  // namespace

bool has_test(std::string_view name) {
  return find_builtin(test_table, name) != nullptr || !comparison_named(name).empty();
}

bool apply_test(std::string_view name, const value& input, arguments given) {
  bool passes = false;
  if (const builtin* test = find_builtin(test_table, name)) {
    passes = test->function(input, given).is_true();
  } else {
    require(has_test(name), "the test ", in_quotes(name), " is not supported");
    passes = compare(comparison_named(name), input, given.take("other"), given.limits);
  }
  given.finish();
  return passes;
}

}  // namespace tgraph::detail::jinja
