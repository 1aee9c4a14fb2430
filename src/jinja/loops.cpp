#include "interpreter.hpp"
#include "jinja/values/operators.hpp"

namespace tgraph::detail::jinja {
namespace {

/// The variable `loop`. The loop's condition is tested as late as can be, as the body may change what it reads.
class loop_state final : public object {
 public:
  loop_state(interpreter& run, const statement& loop, const value& items, const scope& names, int depth)
      : run_(run), loop_(loop), names_(names), depth_(depth) {
    items_ = items.is_indexed() ? items : items_of(items, run.limits);
    items_.charge(run.limits);
  }

  /// Whether there is an item of this index.
  bool reaches(std::size_t wanted) {
    if (!loop_.condition) return wanted < items_.items().size();
    while (kept_.size() <= wanted && tested_ < items_.items().size()) {
      const std::size_t candidate = tested_++;
      scope inner(&names_);
      run_.assign(*loop_.target, items_.items()[candidate], inner);
      if (run_.evaluate(*loop_.condition, inner).is_true()) kept_.push_back(candidate);
    }
    return wanted < kept_.size();
  }

  const value& item(std::size_t which) const { return items_.items()[loop_.condition ? kept_[which] : which]; }

  std::optional<value> attribute(std::string_view name) override {
    if (name == "index0") return index;
    if (name == "index") return index + 1;
    if (name == "first") return index == 0;
    if (name == "last") return !reaches(index + 1);
    if (name == "length") return length();
    if (name == "revindex") return length() - index;
    if (name == "revindex0") return length() - index - 1;
    if (name == "depth") return depth_ + 1;
    if (name == "depth0") return depth_;
    if (name == "previtem" && index > 0) return item(index - 1);
    if (name == "nextitem" && reaches(index + 1)) return item(index + 1);
    return std::nullopt;
  }

  bool has_method(std::string_view name) const override { return name == "cycle" || name == "changed"; }

  value call_method(std::string_view name, arguments& given) override {
    const std::vector<value> items = given.take_rest();
    if (name == "cycle") {
      require(!items.empty(), "loop.cycle needs values");
      return items[index % items.size()];
    }
    const value previous = std::exchange(watched_, items);
    return compare("!=", previous, watched_, given.limits);
  }

  bool is_callable() const override { return true; }

  value call(arguments& given) override {
    require(loop_.is_recursive, "only a loop that is marked \"recursive\" can be called");
    output out;
    run_.run_loop(loop_, given.take("iterable"), names_, out, depth_ + 1);
    return std::move(out.written);
  }

  std::size_t index = 0;

 private:
  std::size_t length() {
    reaches(max_items);
    return loop_.condition ? kept_.size() : items_.items().size();
  }

  interpreter& run_;
  const statement& loop_;
  const scope& names_;
  int depth_;
  value items_;
  std::size_t tested_ = 0;
  std::vector<std::size_t> kept_;
  value watched_;  ///< By `changed`.
};

}  // namespace

interpreter::flow interpreter::run_loop(const statement& loop, const value& items, const scope& names, output& out,
                                        int depth) {
  const auto state = std::make_shared<loop_state>(*this, loop, items, names, depth);
  const value variable{std::shared_ptr<object>(state)};
  bool ended_a_turn = false;  // As in Jinja2, a turn that `break` or `continue` cuts short does not keep off `else`.
  for (; state->reaches(state->index); ++state->index) {
    scope turn(&names);
    turn.variables["loop"] = variable;
    assign(*loop.target, state->item(state->index), turn);
    const flow next = execute(loop.body, turn, out);
    if (next == flow::end_loop) break;
    ended_a_turn |= next == flow::onward;
  }
  scope otherwise(&names);
  return ended_a_turn ? flow::onward : execute(loop.otherwise, otherwise, out);
}

}  // namespace tgraph::detail::jinja
