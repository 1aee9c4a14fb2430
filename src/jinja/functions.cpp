#include "interpreter.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"
#include "jinja/values/strings.hpp"

#include <ctime>
#include <functional>

// The functions that every template can call.
namespace tgraph::detail::jinja {
namespace {

class native_function final : public object {
 public:
  explicit native_function(std::function<value(arguments&)> body) : body_(std::move(body)) {}
  bool is_callable() const override { return true; }
  value call(arguments& given) override { return given.scan(), body_(given); }

 private:
  std::function<value(arguments&)> body_;
};

/// The only way for a loop or a macro to change what is outside it.
class name_space final : public object {
 public:
  name_space(dict attributes, budget& limits) : attributes_(std::move(attributes)) {
    memory_.grow(limits, 2 * attributes_.entries().size_bytes());
  }

  std::optional<value> attribute(std::string_view name) override {
    const value* found = attributes_.find(name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }

  void assign(std::string_view name, const value& item) override { attributes_.set(name, item); }

 private:
  dict attributes_;
  reservation memory_;
};

class cycler final : public object {
 public:
  explicit cycler(value items) : items_(std::move(items)) { require(items_.is_true(), "a cycler needs values"); }

  std::optional<value> attribute(std::string_view name) override {
    return name == "current" ? std::optional(items_.items()[at_]) : std::nullopt;
  }

  bool has_method(std::string_view name) const override { return name == "next" || name == "reset"; }

  value call_method(std::string_view name, arguments& /*given*/) override {
    if (name == "next") return items_.items()[std::exchange(at_, (at_ + 1) % items_.items().size())];
    at_ = 0;
    return nullptr;
  }

 private:
  value items_;
  std::size_t at_ = 0;
};

value range_function(arguments& given) {
  constexpr std::size_t longest = 100'000;  // The limit of Jinja2's sandbox.
  const std::vector<value> bounds = given.take_rest();
  require(!bounds.empty() && bounds.size() <= 3, "range takes one to three arguments");
  const integer stop = bounds[bounds.size() > 1 ? 1 : 0].as_integer();
  const integer step = bounds.size() > 2 ? bounds[2].as_integer() : 1;
  require(step != 0, "a range's step is zero");
  std::vector<value> numbers;
  for (integer next = bounds.size() > 1 ? bounds[0].as_integer() : 0; step > 0 ? next < stop : next > stop;) {
    require(numbers.size() < longest, "a range is longer than the limit of ", longest);
    numbers.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  given.limits.spend(numbers.size());
  return {std::move(numbers), kind::range};
}

dict take_entries(arguments& given) {
  dict entries;
  const auto add = [&](const value& key, const value& item) {
    given.limits.scan(key.is(kind::string) ? key.as_text().size() : 0);
    entries.set(key, item);
  };
  const value source = given.take("", dict());
  for (const value& pair :
       source.is(kind::dict) ? pairs_of(source.as_dict(), given.limits) : items_of(source, given.limits)) {
    require(pair.items().size() == 2, "a dict is made from pairs");
    add(pair.items()[0], pair.items()[1]);
  }
  const dict keywords = given.take_keywords();
  for (const auto& [name, item] : keywords.entries()) add(name, item);
  return entries;
}

value raise_function(arguments& given) {
  constexpr std::size_t longest = 1000;
  const text message = to_text(given.take("message"), given.limits);
  fail(message.bytes().substr(0, offset_of(message.bytes(), longest)));
}

value strftime_function(arguments& given) {
  const value format = given.take("format");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // Python's time has no zone.
  const text pattern = replace(replace(format.as_text(), "%z", text()), "%Z", text());
  char spelled[1024];
  const std::size_t size = std::strftime(spelled, sizeof spelled, std::string(pattern.bytes()).c_str(), &local);
  require(size > 0 || pattern.empty(), "a date is longer than the limit of ", sizeof spelled, " bytes");
  const bool is_own = size == 0 || (pattern.origin_at(0) == origin::markup && pattern.end_of_span(0) == pattern.size());
  return text({spelled, size}, is_own ? origin::markup : origin::caller);
}

std::shared_ptr<object> function_from(std::function<value(arguments&)> body) {
  return std::make_shared<native_function>(std::move(body));
}

}  // namespace

std::shared_ptr<object> make_function(std::string_view name, interpreter& run) {
  if (name == "range") return function_from(range_function);
  if (name == "dict") return function_from(take_entries);
  if (name == "raise_exception") return function_from(raise_function);
  if (name == "strftime_now") return function_from(strftime_function);
  if (name == "namespace")
    return function_from(
        [&run](arguments& given) { return run.adopt(std::make_shared<name_space>(take_entries(given), run.limits)); });
  if (name == "cycler")
    return function_from([&run](arguments& given) {
      value items = given.take_rest();
      items.charge(run.limits);
      return run.adopt(std::make_shared<cycler>(std::move(items)));
    });
  if (name == "joiner")
    return function_from([&run](arguments& given) {
      return run.adopt(function_from([separator = given.take("sep", text(", ")), is_first = true](arguments&) mutable {
        return std::exchange(is_first, false) ? text() : separator;
      }));
    });
  return nullptr;
}

}  // namespace tgraph::detail::jinja
