#pragma once

#include "jinja/values/value.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph::detail::jinja {

/// The arguments of a call. The callee takes its parameters in order, each by its place or else by its name.
class arguments {
 public:
  explicit arguments(budget& given) : limits(given) {}

  void add(value item) { check_room(), positional_.push_back(std::move(item)); }
  void add(text name, value item) { check_room(), named_.emplace_back(std::move(name), std::move(item)); }

  std::optional<value> take_named(std::string_view name) {
    limits.spend(named_.size());
    const auto found = std::ranges::find(named_, name, [](const auto& each) { return each.first.bytes(); });
    if (found == named_.end()) return std::nullopt;
    value item = std::move(found->second);
    named_.erase(found);
    return item;
  }

  std::optional<value> take_optional(std::string_view name) {
    return taken_ < positional_.size() ? positional_[taken_++] : take_named(name);
  }

  value take(std::string_view name, const value& fallback) { return take_optional(name).value_or(fallback); }

  value take(std::string_view name) {
    std::optional<value> item = take_optional(name);
    require(item.has_value(), "the argument \"", name, "\" is missing");
    return std::move(*item);
  }

  /// Python's `*args`.
  std::vector<value> take_rest() {
    const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken_, positional_.size()));
    return {positional_.begin() + first, positional_.end()};
  }

  /// Python's `**kwargs`.
  dict take_keywords() {
    dict result;
    for (auto& [name, item] : std::exchange(named_, {})) result.set(std::move(name), std::move(item));
    return result;
  }

  /// Pays for reading the strings among them.
  void scan() const {
    limits.spend(1 + positional_.size() + named_.size());
    for (const value& item : positional_)
      if (item.is(kind::string)) limits.scan(item.as_text().size());
    for (const auto& [name, item] : named_)
      if (item.is(kind::string)) limits.scan(item.as_text().size());
  }

  /// Throws if the callee left any.
  void finish() const {
    require(taken_ == positional_.size(), "a call has too many arguments");
    if (!named_.empty()) fail("a call has the unexpected argument ", in_quotes(named_.front().first.bytes()));
  }

  budget& limits;

 private:
  void check_room() const {
    if (positional_.size() + named_.size() >= max_arguments)
      fail("a call has more than the limit of ", max_arguments, " arguments");
  }

  std::vector<value> positional_;
  std::vector<std::pair<text, value>> named_;
  std::size_t taken_ = 0;
};

/// A function, a macro, a namespace or a loop: what has code or state.
class object {
 public:
  object() = default;
  object(const object&) = delete;
  object& operator=(const object&) = delete;
  virtual ~object() = default;

  virtual std::optional<value> attribute(std::string_view /*name*/) { return std::nullopt; }
  virtual void assign(std::string_view /*name*/, const value& /*item*/) {
    fail("only a namespace's attributes can be set");
  }

  virtual bool is_callable() const { return false; }
  virtual value call(arguments& /*given*/) { fail("this object cannot be called"); }

  virtual bool has_method(std::string_view /*name*/) const { return false; }
  virtual value call_method(std::string_view /*name*/, arguments& /*given*/) { fail("this object has no methods"); }
};

// A filter or a test that is unknown is an error. A method must be one that `has_method` knows.
value apply_filter(std::string_view name, const value& input, arguments given);
bool apply_test(std::string_view name, const value& input, arguments given);
value call_method(const value& receiver, std::string_view name, arguments given);

bool has_filter(std::string_view name);
bool has_test(std::string_view name);
bool has_method(const value& receiver, std::string_view name);

/// Whether it would change a list or a dict, which the sandbox forbids.
bool is_mutating_method(const value& receiver, std::string_view name);

/// A row in a table of filters or methods.
struct builtin {
  std::string_view name;
  value (*function)(const value& input, arguments& given);
};

inline const builtin* find_builtin(std::span<const builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &builtin::name);
  return found == table.end() ? nullptr : &*found;
}

std::span<const builtin> scalar_filters();
std::span<const builtin> sequence_filters();
std::span<const builtin> string_methods();

}  // namespace tgraph::detail::jinja
