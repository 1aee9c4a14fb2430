#pragma once

#include "lexer.hpp"
#include "tree.hpp"

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail::jinja {

/// Reads expressions by recursive descent. The parser of statements builds on it.
class expression_parser {
 protected:
  /// `line` follows along, for errors.
  expression_parser(std::string_view source, int& line) : lexemes_(read_lexemes(source, line)), line_(line) {}

  const lexeme& peek(std::size_t ahead = 0) const;
  const lexeme& next();

  /// Whether that name or symbol stands there.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const std::string& expect(lexeme::type type, std::string_view wanted);
  [[noreturn]] void unexpected(std::string_view wanted);

  template <std::same_as<expression>... Operand>
  expression node(expression::type type, std::string_view name, Operand... operands) const {
    expression result;
    result.is = type;
    result.name = name;
    result.line = line_;
    (attach(result, std::move(operands)), ...);
    return result;
  }
  expression constant(value item) const;
  static void attach(expression& parent, expression operand);

  /// One expression, or several with commas as a tuple.
  expression parse_tuple(expression (expression_parser::*parse_item)() = &expression_parser::parse_conditional);
  expression parse_filters(expression input);
  expression parse_filter(expression input);

  int depth_ = 0;
  std::size_t reads_of_rest_ = 0;
  std::size_t reads_of_keywords_ = 0;

 public:  // So that a derived class can name them for `parse_tuple`.
  expression parse_conditional();
  expression parse_or();
  expression parse_primary();

 private:
  expression parse_chain(expression::type type, std::initializer_list<std::string_view> symbols,
                         expression (expression_parser::*parse_operand)());
  expression parse_and();
  expression parse_not();
  expression parse_comparison();
  expression parse_sum();
  expression parse_concatenation();
  expression parse_product();
  expression parse_power();
  expression parse_filtered();
  expression parse_signed();
  expression parse_postfix(expression owner);
  expression parse_subscript(expression owner);
  expression parse_test(expression input);
  expression parse_name();
  expression parse_members(expression::type type, std::string_view closing);
  expression with_arguments(expression call);

  std::vector<lexeme> lexemes_;
  std::size_t at_ = 0;
  int& line_;
};

}  // namespace tgraph::detail::jinja
