#include "interpreter.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"

namespace tgraph::detail::jinja {

value interpreter::evaluate(const expression& node, const scope& names) {
  const depth_guard guard(limits.depth, max_call_depth);
  limits.spend(1);
  line = node.line;
  value result = compute(node, names);
  result.charge(limits);
  return result;
}

value interpreter::compute(const expression& node, const scope& names) {
  using type = expression::type;
  const auto operand = [&](std::size_t index) { return evaluate(node.operands[index], names); };
  switch (node.is) {
    case type::constant: return node.constant;
    case type::variable: return look_up(node.name, names);
    case type::list: return evaluate_operands(node, names);
    case type::tuple: return {evaluate_operands(node, names), kind::tuple};
    case type::dict: {
      dict entries;
      for (std::size_t i = 0; i < node.operands.size(); i += 2) {
        value key = operand(i);
        if (key.is(kind::string)) limits.scan(key.as_text().size());
        entries.set(std::move(key), operand(i + 1));
      }
      return entries;
    }
    case type::concatenation: {
      output whole;
      for (const expression& part : node.operands) print(evaluate(part, names), whole);
      return std::move(whole.written);
    }
    case type::comparison: return evaluate_comparison(node, names);
    case type::conditional:
      if (operand(1).is_true()) return operand(0);
      return node.operands.size() > 2 ? operand(2) : value::undefined("an \"if\" without an \"else\"");
    default: break;
  }

  value first = operand(0);
  switch (node.is) {
    case type::attribute: return attribute_of(first, node.name);
    case type::item: return item_of(first, operand(1), limits);
    case type::slice: {
      const value bounds[] = {operand(1), operand(2), operand(3)};
      return slice_of(first, bounds[0], bounds[1], bounds[2], limits);
    }
    case type::call: return call(first, evaluate_arguments(node, names));
    case type::filter: return apply_filter(node.name, first, evaluate_arguments(node, names));
    case type::test: return apply_test(node.name, first, evaluate_arguments(node, names));
    case type::sign:
      if (!first.is_number()) first.reject("a number");
      return calculate("*", node.name == "-" ? -1 : 1, first, limits);
    case type::arithmetic: return calculate(node.name, first, operand(1), limits);
    case type::logical_not: return !first.is_true();
    case type::logical_and: return first.is_true() ? operand(1) : first;
    case type::logical_or: return first.is_true() ? first : operand(1);
    default: return first;
  }
}

value interpreter::look_up(std::string_view name, const scope& names) {
  for (const scope* each = &names; each != nullptr; each = each->parent) {
    if (const auto found = each->variables.find(name); found != each->variables.end()) return found->second;
    limits.spend(1);
  }
  if (const value* given = variables_.find(name)) return *given;
  if (functions_.find(name) == nullptr)
    if (std::shared_ptr<object> function = make_function(name, *this)) functions_.set(name, adopt(std::move(function)));
  const value* function = functions_.find(name);
  return function != nullptr ? *function : value::undefined(name);
}

value interpreter::evaluate_comparison(const expression& node, const scope& names) {
  value left = evaluate(node.operands[0], names);
  for (const expression& next : std::span(node.operands).subspan(1)) {
    value right = evaluate(next.operands[0], names);
    if (!compare(next.name, left, right, limits)) return false;
    left = std::move(right);
  }
  return true;
}

std::vector<value> interpreter::evaluate_operands(const expression& node, const scope& names) {
  std::vector<value> items;
  items.reserve(node.operands.size());
  for (const expression& operand : node.operands) items.push_back(evaluate(operand, names));
  return items;
}

arguments interpreter::evaluate_arguments(const expression& node, const scope& names) {
  arguments given(limits);
  for (const expression& argument : std::span(node.operands).subspan(1)) {
    value item = evaluate(argument, names);
    if (argument.is != expression::type::named) {
      given.add(std::move(item));
    } else if (argument.name == "*") {
      for (value& each : items_of(item, limits)) given.add(std::move(each));
    } else if (argument.name == "**") {
      for (const auto& [name, each] : item.as_dict().entries()) {
        limits.scan(name.as_text().size());
        given.add(name.as_text(), each);
      }
    } else {
      given.add(text(argument.name), std::move(item));
    }
  }
  line = node.line;
  return given;
}

value interpreter::call(const value& callee, arguments given) {
  if (callee.is(kind::method)) return call_method(callee.items()[0], callee.items()[1].as_bytes(), std::move(given));
  value result = callee.as_object().call(given);
  given.finish();
  return result;
}

value interpreter::adopt(std::shared_ptr<object> made) {
  constexpr std::size_t usual_size = 512;
  object_memory_.grow(limits, usual_size);
  return objects_.emplace_back(std::move(made));
}

}  // namespace tgraph::detail::jinja
