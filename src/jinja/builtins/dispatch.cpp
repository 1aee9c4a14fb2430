#include "call.hpp"
#include "jinja/values/operators.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>

// Finds filters and methods by name. The few methods of lists and dicts are here too.
namespace tgraph::detail::jinja {
namespace {

value get_method(const value& self, arguments& given) {
  const value* found = self.as_dict().find(given.take("key"));
  const value fallback = given.take("default", nullptr);
  return found != nullptr ? *found : fallback;
}

value keys_method(const value& self, arguments& given) { return {items_of(self, given.limits), kind::dict_keys}; }

value values_method(const value& self, arguments& /*given*/) {
  std::vector<value> items;
  for (const dict::entry& entry : self.as_dict().entries()) items.push_back(entry.second);
  return {std::move(items), kind::dict_values};
}

value items_method(const value& self, arguments& given) {
  return {pairs_of(self.as_dict(), given.limits), kind::dict_items};
}

value copy_method(const value& self, arguments& /*given*/) { return self; }

value index_of_item(const value& self, arguments& given) {
  const value sought = given.take("value");
  for (std::size_t index = 0; index < self.items().size(); ++index)
    if (compare("==", self.items()[index], sought, given.limits)) return index;
  fail("a list lacks the item whose index is asked for");
}

value count_of_item(const value& self, arguments& given) {
  const value sought = given.take("value");
  return std::ranges::count_if(self.items(),
                               [&](const value& item) { return compare("==", item, sought, given.limits); });
}

constexpr auto dict_methods = std::to_array<builtin>({{"copy", copy_method},
                                                      {"get", get_method},
                                                      {"items", items_method},
                                                      {"keys", keys_method},
                                                      {"values", values_method}});
constexpr auto list_methods =
    std::to_array<builtin>({{"copy", copy_method}, {"count", count_of_item}, {"index", index_of_item}});

const builtin* find_method_of(const value& receiver, std::string_view name) {
  if (receiver.is(kind::string)) return find_builtin(string_methods(), name);
  if (receiver.is(kind::dict)) return find_builtin(dict_methods, name);
  return receiver.is_indexed() ? find_builtin(list_methods, name) : nullptr;
}

const builtin* find_filter(std::string_view name) {
  const builtin* found = find_builtin(scalar_filters(), name);
  return found != nullptr ? found : find_builtin(sequence_filters(), name);
}

bool is_listed(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Also pays for the strings that go in and come out.
value call_builtin(const builtin& callee, const value& input, arguments& given) {
  given.scan();
  if (input.is(kind::string)) given.limits.scan(input.as_text().size());
  value result = callee.function(input, given);
  given.finish();
  if (result.is(kind::string) && callee.function != get_method) given.limits.scan(result.as_text().size());
  result.charge(given.limits);
  return result;
}

}  // namespace

bool has_filter(std::string_view name) { return find_filter(name) != nullptr; }

value apply_filter(std::string_view name, const value& input, arguments given) {
  const builtin* filter = find_filter(name);
  if (filter == nullptr) fail("the filter ", in_quotes(name), " is not supported");
  const depth_guard guard(given.limits.depth, max_call_depth);  // `map` applies filters too.
  return call_builtin(*filter, input, given);
}

bool has_method(const value& receiver, std::string_view name) {
  if (receiver.is(kind::object)) return receiver.as_object().has_method(name);
  return find_method_of(receiver, name) != nullptr;
}

bool is_mutating_method(const value& receiver, std::string_view name) {
  if (receiver.is(kind::dict)) return is_listed(name, {"clear", "pop", "popitem", "setdefault", "update"});
  return receiver.is(kind::list) &&
         is_listed(name, {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"});
}

value call_method(const value& receiver, std::string_view name, arguments given) {
  if (!receiver.is(kind::object)) return call_builtin(*find_method_of(receiver, name), receiver, given);
  value result = receiver.as_object().call_method(name, given);
  given.finish();
  return result;
}

}  // namespace tgraph::detail::jinja
