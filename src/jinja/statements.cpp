#include "interpreter.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"
#include "render.hpp"

namespace tgraph::detail::jinja {
namespace {

class macro final : public object {
 public:
  macro(interpreter& run, const statement& definition, const scope& names)
      : run_(run), definition_(definition), names_(names) {}

  bool is_callable() const override { return true; }

  value call(arguments& given) override {
    scope local(&names_);
    std::vector<const expression*> defaulted;
    for (const expression& parameter : definition_.parameters) {
      run_.limits.spend(1);
      const std::optional<value> item = given.take_optional(parameter.name);
      local.variables[parameter.name] = item ? *item : value::undefined(parameter.name);
      if (!item && !parameter.operands.empty()) defaulted.push_back(&parameter);
    }
    for (const expression* parameter : defaulted) local.variables[parameter->name] = run_.evaluate(*parameter, local);
    if (std::optional<value> caller = given.take_named("caller")) local.variables["caller"] = std::move(*caller);
    if (definition_.takes_rest) (local.variables["varargs"] = {given.take_rest(), kind::tuple}).charge(run_.limits);
    if (definition_.takes_keywords) (local.variables["kwargs"] = given.take_keywords()).charge(run_.limits);
    given.finish();

    output out;
    run_.execute(definition_.body, local, out);
    return std::move(out.written);
  }

 private:
  interpreter& run_;
  const statement& definition_;
  const scope& names_;
};

}  // namespace

interpreter::flow interpreter::execute(const block& statements, scope& names, output& out) {
  const depth_guard guard(limits.depth, max_call_depth);
  limits.spend(1 + statements.size());
  for (const statement& node : statements)
    if (const flow next = execute(node, names, out); next != flow::onward) return next;
  return flow::onward;
}

interpreter::flow interpreter::execute(const statement& node, scope& names, output& out) {
  using type = statement::type;
  switch (node.is) {
    case type::print: print(evaluate(node.subject, names), out); break;
    case type::choice:
      for (const statement& branch : node.body)
        if (evaluate(branch.subject, names).is_true()) return execute(branch.body, names, out);
      break;
    case type::branch: break;
    case type::loop: return run_loop(node, evaluate(node.subject, names), names, out, 0);
    case type::break_loop: return flow::end_loop;
    case type::continue_loop: return flow::next_turn;
    case type::assign: assign(*node.target, evaluate(node.subject, names), names); break;
    case type::capture: return run_capture(node, names, out);
    case type::scope: {
      scope inner(&names);
      assign(*node.target, evaluate(node.subject, names), inner);
      return execute(node.body, inner, out);
    }
    case type::macro:
      assign(*node.target, names.macros.emplace_back(std::make_shared<macro>(*this, node, names)), names);
      break;
    case type::call: run_call(node, names, out); break;
  }
  return flow::onward;
}

void interpreter::print(const value& item, output& out) {
  item.is(kind::string) ? out.write(item.as_text(), limits) : out.write(to_text(item, limits), limits);
}

void interpreter::assign(const expression& target, const value& item, scope& names) {
  if (target.is == expression::type::variable) {
    names.variables[target.name] = item;
  } else if (target.is == expression::type::attribute) {
    evaluate(target.operands[0], names).as_object().assign(target.name, item);
  } else {
    const std::vector<value> parts = items_of(item, limits);
    require(parts.size() == target.operands.size(), parts.size(), " values cannot be given to ", target.operands.size(),
            " names");
    for (std::size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], names);
  }
}

interpreter::flow interpreter::run_capture(const statement& node, scope& names, output& out) {
  scope inner(&names);
  output captured;
  if (const flow next = execute(node.body, inner, captured); next != flow::onward) return next;
  (inner.variables[block_text] = std::move(captured.written)).charge(limits);
  const value result = evaluate(node.subject, inner);
  node.target ? assign(*node.target, result, names) : print(result, out);
  return flow::onward;
}

void interpreter::run_call(const statement& node, const scope& names, output& out) {
  const std::shared_ptr<object> caller = std::make_shared<macro>(*this, node, names);
  const value callee = evaluate(node.subject.operands[0], names);
  arguments given = evaluate_arguments(node.subject, names);
  given.add(text("caller"), caller);
  print(call(callee, std::move(given)), out);
}

text render(const block& program, const dict& variables, budget& limits) {
  interpreter run(variables, limits);
  try {
    scope names(nullptr);
    output out;
    run.execute(program, names, out);
    return std::move(out.written);
  } catch (const error& failure) {
    fail("line ", run.line, ": ", failure.what());
  }
}

}  // namespace tgraph::detail::jinja
