#include "expression_parser.hpp"

#include "jinja/values/printing.hpp"

#include <algorithm>

namespace tgraph::detail::jinja {

const lexeme& expression_parser::peek(std::size_t ahead) const {
  return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
}

const lexeme& expression_parser::next() {
  const lexeme& current = peek();
  line_ = current.line;
  ++at_;
  return current;
}

bool expression_parser::sees(std::string_view word, std::size_t ahead) const {
  const lexeme& there = peek(ahead);
  return (there.is == lexeme::type::name || there.is == lexeme::type::symbol) && there.spelling == word;
}

bool expression_parser::accept(std::string_view word) { return sees(word) && (next(), true); }

void expression_parser::expect(std::string_view word) {
  if (!accept(word)) unexpected(in_quotes(word));
}

const std::string& expression_parser::expect(lexeme::type type, std::string_view wanted) {
  if (peek().is != type) unexpected(wanted);
  return next().spelling;
}

void expression_parser::unexpected(std::string_view wanted) {
  const lexeme& found = next();
  fail("expected ", wanted, ", but found ",
       found.is == lexeme::type::end         ? "the end of the template"
       : found.is == lexeme::type::close_tag ? "the end of the tag"
                                             : in_quotes(found.spelling));
}

expression expression_parser::constant(value item) const {
  expression result = node(expression::type::constant, "");
  result.constant = std::move(item);
  return result;
}

// A long chain of operators makes a deep tree, though it takes no recursion to read.
void expression_parser::attach(expression& parent, expression operand) {
  require(operand.height < max_nesting, "an expression is nested deeper than the limit of ", max_nesting);
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

expression expression_parser::parse_tuple(expression (expression_parser::*parse_item)()) {
  expression first = (this->*parse_item)();
  if (!sees(",")) return first;
  expression tuple = node(expression::type::tuple, "", std::move(first));
  while (accept(",") && peek().is != lexeme::type::close_tag && !sees(")") && !sees("in"))
    attach(tuple, (this->*parse_item)());
  return tuple;
}

expression expression_parser::parse_conditional() {
  const depth_guard guard(depth_, max_nesting);
  expression result = parse_or();
  while (accept("if")) {
    result = node(expression::type::conditional, "", std::move(result), parse_or());
    if (accept("else")) attach(result, parse_conditional());
  }
  return result;
}

expression expression_parser::parse_chain(expression::type type, std::initializer_list<std::string_view> symbols,
                                          expression (expression_parser::*parse_operand)()) {
  expression result = (this->*parse_operand)();
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return sees(symbol); })) {
    const std::string& symbol = next().spelling;
    result = node(type, symbol, std::move(result), (this->*parse_operand)());
  }
  return result;
}

expression expression_parser::parse_or() {
  return parse_chain(expression::type::logical_or, {"or"}, &expression_parser::parse_and);
}

expression expression_parser::parse_and() {
  return parse_chain(expression::type::logical_and, {"and"}, &expression_parser::parse_not);
}

expression expression_parser::parse_not() {
  if (!accept("not")) return parse_comparison();
  const depth_guard guard(depth_, max_nesting);
  return node(expression::type::logical_not, "", parse_not());
}

expression expression_parser::parse_comparison() {
  const auto accept_operator = [&]() -> std::string_view {
    for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"})
      if (accept(symbol)) return symbol;
    return sees("in", 1) && accept("not") && accept("in") ? "not in" : "";
  };
  expression first = parse_sum();
  std::string_view symbol = accept_operator();
  if (symbol.empty()) return first;
  expression chain = node(expression::type::comparison, "", std::move(first));
  for (; !symbol.empty(); symbol = accept_operator()) attach(chain, node(expression::type::named, symbol, parse_sum()));
  return chain;
}

expression expression_parser::parse_sum() {
  return parse_chain(expression::type::arithmetic, {"+", "-"}, &expression_parser::parse_concatenation);
}

expression expression_parser::parse_concatenation() {
  expression first = parse_product();
  if (!sees("~")) return first;
  expression whole = node(expression::type::concatenation, "", std::move(first));
  while (accept("~")) attach(whole, parse_product());
  return whole;
}

expression expression_parser::parse_product() {
  return parse_chain(expression::type::arithmetic, {"*", "/", "//", "%"}, &expression_parser::parse_power);
}

expression expression_parser::parse_power() {
  return parse_chain(expression::type::arithmetic, {"**"}, &expression_parser::parse_filtered);
}

expression expression_parser::parse_filtered() {
  expression result = parse_signed();
  while (sees("|") || sees("is"))
    result = accept("is") ? parse_test(std::move(result)) : parse_filters(std::move(result));
  return result;
}

expression expression_parser::parse_signed() {
  if (!sees("-") && !sees("+")) return parse_postfix(parse_primary());
  const depth_guard guard(depth_, max_nesting);
  const std::string& sign = next().spelling;
  return node(expression::type::sign, sign, parse_signed());
}

expression expression_parser::parse_filters(expression input) {
  while (accept("|")) input = parse_filter(std::move(input));
  return input;
}

expression expression_parser::parse_filter(expression input) {
  const std::string& name = expect(lexeme::type::name, "a filter");
  return with_arguments(node(expression::type::filter, name, std::move(input)));
}

expression expression_parser::parse_test(expression input) {
  const bool is_negated = accept("not");
  const std::string& name = expect(lexeme::type::name, "a test");
  expression test = node(expression::type::test, name, std::move(input));
  // One argument needs no brackets, as in `n is divisibleby 3`.
  const bool is_operand =
      peek().is == lexeme::type::symbol ? sees("[") || sees("{") : peek().is != lexeme::type::close_tag;
  if (is_operand && !sees("else") && !sees("or") && !sees("and")) {
    attach(test, parse_postfix(parse_primary()));
  } else {
    test = with_arguments(std::move(test));
  }
  return is_negated ? node(expression::type::logical_not, "", std::move(test)) : std::move(test);
}

expression expression_parser::parse_postfix(expression owner) {
  while (true) {
    if (sees("(")) {
      owner = with_arguments(node(expression::type::call, "", std::move(owner)));
    } else if (accept("[")) {
      owner = parse_subscript(std::move(owner));
    } else if (!accept(".")) {
      return owner;
    } else if (peek().is == lexeme::type::integer) {
      owner = node(expression::type::item, "", std::move(owner), parse_primary());
    } else {
      const std::string& name = expect(lexeme::type::name, "an attribute");
      owner = node(expression::type::attribute, name, std::move(owner));
    }
  }
}

expression expression_parser::parse_subscript(expression owner) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant(nullptr) : parse_conditional(); };
  expression result = node(expression::type::item, "", std::move(owner), sees(":") ? bound() : parse_tuple());
  if (accept(":")) {
    result.is = expression::type::slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : constant(nullptr));
  }
  expect("]");
  return result;
}

expression expression_parser::with_arguments(expression call) {
  if (!accept("(")) return call;
  while (!sees(")")) {
    if (sees("*") || sees("**") || (peek().is == lexeme::type::name && sees("=", 1))) {
      const std::string& name = next().spelling;
      accept("=");
      attach(call, node(expression::type::named, name, parse_conditional()));
    } else {
      attach(call, parse_conditional());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

expression expression_parser::parse_primary() {
  if (peek().is == lexeme::type::name) return parse_name();
  if (peek().is == lexeme::type::real) return constant(parse_real(next().spelling).value_or(0));
  if (peek().is == lexeme::type::integer) {
    const std::optional<integer> number = parse_integer(peek().spelling, 0);
    if (!number) unexpected("a number");
    return next(), constant(*number);
  }
  if (peek().is == lexeme::type::string) {
    text joined;
    while (peek().is == lexeme::type::string) joined.append(next().spelling);
    return constant(std::move(joined));
  }
  if (accept("[")) return parse_members(expression::type::list, "]");
  if (accept("{")) return parse_members(expression::type::dict, "}");
  if (!accept("(")) unexpected("an expression");
  expression inner = sees(")") ? node(expression::type::tuple, "") : parse_tuple();
  expect(")");
  return inner;
}

expression expression_parser::parse_name() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(nullptr);
  reads_of_rest_ += sees("varargs") ? 1 : 0;
  reads_of_keywords_ += sees("kwargs") ? 1 : 0;
  return node(expression::type::variable, next().spelling);
}

expression expression_parser::parse_members(expression::type type, std::string_view closing) {
  expression whole = node(type, "");
  while (!sees(closing)) {
    attach(whole, parse_conditional());
    if (type == expression::type::dict) {
      expect(":");
      attach(whole, parse_conditional());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return whole;
}

}  // namespace tgraph::detail::jinja
