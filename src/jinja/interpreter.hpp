#pragma once

#include "jinja/builtins/call.hpp"
#include "jinja/syntax/tree.hpp"

#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tgraph::detail::jinja {

/// The variables of the template, a macro, a block, or one turn of a loop.
struct scope {
  explicit scope(const scope* outer) : parent(outer) {}

  const scope* parent;
  std::unordered_map<std::string_view, value> variables;
  std::vector<std::shared_ptr<object>> macros;  ///< They read this scope, so they end with it.
};

/// Text that is being written.
struct output {
  void write(const text& more, budget& limits) {
    memory.grow(limits, 2 * more.size());
    written.append(more);
  }

  text written;
  reservation memory;
};

/// One run of a template.
class interpreter {
 public:
  interpreter(const dict& variables, budget& given) : limits(given), variables_(variables) {}

  enum class flow { onward, next_turn, end_loop };

  value evaluate(const expression& node, const scope& names);
  flow execute(const block& statements, scope& names, output& out);

  /// `depth` counts the calls of a recursive loop.
  flow run_loop(const statement& loop, const value& items, const scope& names, output& out, int depth);

  void assign(const expression& target, const value& item, scope& names);

  /// Keeps an object alive until the run ends.
  value adopt(std::shared_ptr<object> made);

  budget& limits;
  int line = 1;  ///< Of the latest expression.

 private:
  value compute(const expression& node, const scope& names);
  value look_up(std::string_view name, const scope& names);
  value evaluate_comparison(const expression& node, const scope& names);
  std::vector<value> evaluate_operands(const expression& node, const scope& names);
  arguments evaluate_arguments(const expression& node, const scope& names);
  value call(const value& callee, arguments given);

  flow execute(const statement& node, scope& names, output& out);
  flow run_capture(const statement& node, scope& names, output& out);
  void run_call(const statement& node, const scope& names, output& out);
  void print(const value& item, output& out);

  const dict& variables_;
  dict functions_;
  std::vector<std::shared_ptr<object>> objects_;
  reservation object_memory_;
};

/// The function that every template can call by this name, or null.
std::shared_ptr<object> make_function(std::string_view name, interpreter& run);

}  // namespace tgraph::detail::jinja
