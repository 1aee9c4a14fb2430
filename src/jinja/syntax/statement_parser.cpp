#include "expression_parser.hpp"

#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::detail::jinja {
namespace {

bool is_assignable(const expression& target) {
  if (target.is == expression::type::tuple) return std::ranges::all_of(target.operands, is_assignable);
  return target.is == expression::type::variable;
}

class statement_parser : expression_parser {
 public:
  statement_parser(std::string_view source, int& line) : expression_parser(source, line) {}

  /// Reads up to a tag that opens with one of `ends`, and stops before that word. Without any it reads all.
  block parse_until(std::initializer_list<std::string_view> ends) {
    const depth_guard guard(depth_, max_nesting);
    block statements;
    while (peek().is != lexeme::type::end) {
      const lexeme& opening = next();
      if (opening.is == lexeme::type::data) {
        statements.emplace_back().subject = constant(text(opening.spelling));
        continue;
      }
      if (opening.is == lexeme::type::open_print) {
        statements.emplace_back().subject = parse_tuple();
      } else if (std::ranges::any_of(ends, [&](std::string_view word) { return sees(word); })) {
        return statements;
      } else {
        parse_tag(statements.emplace_back());
      }
      close_tag();
    }
    if (ends.size() > 0) unexpected(in_quotes(*std::rbegin(ends)));
    return statements;
  }

 private:
  void close_tag() { expect(lexeme::type::close_tag, "the end of the tag"); }

  /// The rest of a block's opening tag, and its statements.
  block parse_body(std::initializer_list<std::string_view> ends) {
    accept(":");
    close_tag();
    return parse_until(ends);
  }

  block parse_body_to(std::string_view end) {
    block body = parse_body({end});
    expect(end);
    return body;
  }

  /// Reads all but the closing of its last tag.
  void parse_tag(statement& result) {
    const std::string& tag = expect(lexeme::type::name, "a tag's name");
    if (tag == "if") return parse_if(result);
    if (tag == "for") return parse_for(result);
    if (tag == "set") return parse_set(result);
    if (tag == "filter") return parse_capture(result, parse_filter(captured()), "endfilter");
    if (tag == "with") return parse_with(result, "endwith");
    if (tag == "generation") return parse_with(result, "endgeneration");  // transformers marks answers with it.
    if (tag == "macro") return parse_macro(result);
    if (tag == "call") return parse_call(result);
    require(tag == "break" || tag == "continue", "the tag ", in_quotes(tag), " is out of place, or not supported");
    require(is_in_loop_, "\"", tag, "\" is outside a loop");
    result.is = tag == "break" ? statement::type::break_loop : statement::type::continue_loop;
  }

  void parse_if(statement& result) {
    result.is = statement::type::choice;
    const auto add_branch = [&](expression condition, std::initializer_list<std::string_view> ends) {
      statement& branch = result.body.emplace_back();
      branch.is = statement::type::branch;
      branch.subject = std::move(condition);
      branch.body = parse_body(ends);
    };
    do {
      add_branch(parse_tuple(&expression_parser::parse_or), {"elif", "else", "endif"});
    } while (accept("elif"));
    if (accept("else")) add_branch(constant(true), {"endif"});
    expect("endif");
  }

  expression parse_target() {
    expression target = parse_tuple(&expression_parser::parse_primary);
    require(is_assignable(target), "only names can be assigned to");
    return target;
  }

  void parse_for(statement& result) {
    result.is = statement::type::loop;
    result.target = parse_target();
    expect("in");
    result.subject = parse_tuple(&expression_parser::parse_or);
    if (accept("if")) result.condition = parse_conditional();
    result.is_recursive = accept("recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    result.body = parse_body({"else", "endfor"});
    is_in_loop_ = was_in_loop;
    if (accept("else")) result.otherwise = parse_body({"endfor"});
    expect("endfor");
  }

  void parse_set(statement& result) {
    result.target = parse_target();
    if (accept(".")) {
      const std::string& name = expect(lexeme::type::name, "an attribute");
      result.target = node(expression::type::attribute, name, std::move(*result.target));
    }
    if (!accept("=")) return parse_capture(result, captured(), "endset");
    result.is = statement::type::assign;
    result.subject = parse_tuple();
  }

  expression captured() const { return node(expression::type::variable, block_text); }

  void parse_capture(statement& result, expression input, std::string_view end) {
    result.is = statement::type::capture;
    result.subject = parse_filters(std::move(input));
    result.body = parse_body_to(end);
  }

  void parse_with(statement& result, std::string_view end) {
    result.is = statement::type::scope;
    result.target = result.subject = node(expression::type::tuple, "");
    while (peek().is != lexeme::type::close_tag) {
      if (!result.subject.operands.empty()) expect(",");
      attach(*result.target, parse_target());
      expect("=");
      attach(result.subject, parse_conditional());
    }
    result.body = parse_body_to(end);
  }

  void parse_parameters(statement& result) {
    expect("(");
    while (!sees(")")) {
      expression parameter = node(expression::type::named, expect(lexeme::type::name, "a parameter"));
      if (accept("=")) attach(parameter, parse_conditional());
      result.parameters.push_back(std::move(parameter));
      if (!accept(",")) break;
    }
    expect(")");
  }

  void parse_macro_body(statement& result, std::string_view end) {
    const std::size_t rest = reads_of_rest_;
    const std::size_t keywords = reads_of_keywords_;
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    result.body = parse_body_to(end);
    is_in_loop_ = was_in_loop;
    result.takes_rest = reads_of_rest_ > rest;
    result.takes_keywords = reads_of_keywords_ > keywords;
  }

  void parse_macro(statement& result) {
    result.is = statement::type::macro;
    result.target = node(expression::type::variable, expect(lexeme::type::name, "the macro's name"));
    parse_parameters(result);
    parse_macro_body(result, "endmacro");
  }

  void parse_call(statement& result) {
    result.is = statement::type::call;
    if (sees("(")) parse_parameters(result);
    result.subject = parse_conditional();
    require(result.subject.is == expression::type::call, "\"call\" needs a macro's call");
    parse_macro_body(result, "endcall");
  }

  bool is_in_loop_ = false;
};

}  // namespace

block parse(std::string_view source) {
  require(source.size() <= max_source_bytes, "it has ", source.size(), " bytes; the limit is ", max_source_bytes);
  int line = 1;
  try {
    return statement_parser(source, line).parse_until({});
  } catch (const error& failure) {
    fail("line ", line, ": ", failure.what());
  }
}

}  // namespace tgraph::detail::jinja
