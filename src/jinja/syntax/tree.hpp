#pragma once

#include "jinja/values/value.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail::jinja {

struct expression {
  enum class type {
    constant,
    variable,
    list,
    tuple,
    dict,       ///< Keys and values in turn.
    attribute,  ///< The owner.
    item,       ///< The owner and the key.
    slice,      ///< The owner, the start, the stop and the step.
    call,       ///< The callee, then the arguments.
    filter,     ///< The input, then the arguments.
    test,       ///< Likewise.
    sign,       ///< `name` is "+" or "-".
    arithmetic,
    concatenation,
    comparison,  ///< The first operand, then each further one `named` by its operator.
    logical_not,
    logical_and,
    logical_or,
    conditional,  ///< The result, the condition, and perhaps the other result.
    named,        ///< A keyword argument, or a parameter and its default. "*" and "**" spread an argument.
  };

  type is = type::constant;
  std::string name;  ///< Of the variable, attribute, filter or test; or an operator's symbol.
  value constant;
  std::vector<expression> operands;
  int line = 0;
  int height = 0;
};

/// The variable from which the filters of a `set` or `filter` block read its text. No template can spell it.
inline constexpr std::string_view block_text = "<block>";

struct statement;
using block = std::vector<statement>;

struct statement {
  enum class type {
    print,   ///< `subject`, which is a constant for the text between tags.
    choice,  ///< `body` holds a `branch` for the `if`, each `elif` and the `else`.
    branch,  ///< `body`, if `subject`.
    loop,    ///< `for target in subject if condition`, with `body` and `otherwise`.
    break_loop,
    continue_loop,
    assign,   ///< `set target = subject`.
    capture,  ///< Filters the text of `body` by `subject`, and sets `target` to it, or else prints it.
    scope,    ///< `with target = subject`, both as tuples.
    macro,    ///< `target` names it.
    call,     ///< Makes the call `subject`, with `parameters` and `body` as the macro `caller`.
  };

  type is = type::print;
  expression subject;
  std::optional<expression> target;
  std::optional<expression> condition;
  std::vector<expression> parameters;
  block body;
  block otherwise;
  bool is_recursive = false;
  bool takes_rest = false;      ///< The macro reads `varargs`.
  bool takes_keywords = false;  ///< The macro reads `kwargs`.
};

/// Throws an error that names the line.
block parse(std::string_view source);

}  // namespace tgraph::detail::jinja
