#pragma once

#include "budget.hpp"
#include "text.hpp"

#include <concepts>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph::detail::jinja {

/// Python's integers have no limit. These hold any that a JSON schema is likely to, and overflow is an error.
__extension__ using integer = __int128;

/// Python's types. Those from `list` to `iterator` hold items.
enum class kind {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  iterator,  ///< What `map` and `select` give: always true, without a length, and used up by reading.
  dict,
  method,  ///< Its two items are the receiver and the name.
  object,
};

class dict;
class object;

/// What an expression gives. Copies are cheap. Values are immutable, so they never form a cycle.
class value {
 public:
  value() = default;

  // NOLINTBEGIN(google-explicit-constructor)
  value(std::nullptr_t) : kind_(kind::none) {}
  template <std::integral Whole>
  value(Whole number) : kind_(std::same_as<Whole, bool> ? kind::boolean : kind::integer), integer_(number) {}
  value(integer number) : kind_(kind::integer), integer_(number) {}
  value(double number) : kind_(kind::real), real_(number) {}
  value(text string, bool is_safe = false);
  value(std::vector<value> items, kind type = kind::list);
  value(dict entries);
  /// It does not own the object, which can be changed and so could hold itself.
  value(const std::shared_ptr<object>& target);
  // NOLINTEND(google-explicit-constructor)

  /// `name` is for the error if it is used.
  static value undefined(std::string_view name);

  kind type() const { return kind_; }
  bool is(kind type) const { return kind_ == type; }
  bool is_whole() const { return is(kind::boolean) || is(kind::integer); }
  bool is_number() const { return is_whole() || is(kind::real); }
  bool has_items() const { return kind_ >= kind::list && kind_ <= kind::iterator; }
  bool is_indexed() const { return kind_ >= kind::list && kind_ <= kind::range; }

  /// Whether it is a string that went through `safe`. Adding it to another escapes that one's HTML.
  bool is_safe() const { return is_safe_; }

  /// Python's `bool(x)`.
  bool is_true() const;

  /// Python's `is`.
  bool is_same(const value& other) const;

  // Each throws if the value is of another kind.
  integer as_integer() const;
  double as_real() const;
  const text& as_text() const;
  std::string_view as_bytes() const { return as_text().bytes(); }
  const dict& as_dict() const;
  object& as_object() const;

  /// Of an iterator, those that were not yet read.
  std::span<const value> items() const;

  /// Uses up so many of an iterator's items.
  void consume(std::size_t count) const;

  /// Throws an error that says what was wanted in its place, such as "a string".
  [[noreturn]] void reject(std::string_view wanted) const;

  /// Counts a value that was just made against the budget, until it is destroyed.
  void charge(budget& limits) const;

 private:
  struct payload;
  void nest(const value& part);

  kind kind_ = kind::undefined;
  bool is_safe_ = false;
  int depth_ = 0;
  double real_ = 0;
  integer integer_ = 0;
  std::shared_ptr<payload> payload_;
};

/// Keeps its keys in the order in which they came.
class dict {
 public:
  using entry = std::pair<value, value>;

  std::span<const entry> entries() const { return entries_; }

  /// Null if absent.
  const value* find(const value& key) const;
  const value* find(std::string_view name) const;

  void set(value key, value item);

  /// For a key that is the template's own.
  void set(std::string_view name, value item) { set(text(name), std::move(item)); }

  /// The same for keys that Python holds equal, and nothing for a value that cannot be a key.
  static std::optional<std::string> identity_of(const value& key);

 private:
  friend class value;
  const value* find_identity(const std::string& identity) const;

  std::vector<entry> entries_;
  std::map<std::string, std::size_t> places_;
};

/// Such as "a string", for errors.
std::string_view described(kind type);

}  // namespace tgraph::detail::jinja
