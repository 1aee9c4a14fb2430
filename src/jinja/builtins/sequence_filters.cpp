#include "call.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"
#include "jinja/values/strings.hpp"

#include <algorithm>
#include <array>
#include <set>

// The filters of lists and dicts.
namespace tgraph::detail::jinja {
namespace {

/// Follows a path such as "function.name" or "calls.0". None stands for the item itself.
value follow_path(value item, const value& path, budget& limits, const value& fallback = nullptr) {
  if (path.is(kind::none)) return item;
  if (!path.is(kind::string)) return item_of(item, path, limits);
  limits.scan(path.as_text().size());
  for (const text& name : split(path.as_text(), ".", unlimited, side::left)) {
    const bool is_index = !name.empty() && name.bytes().find_first_not_of("0123456789") == not_found;
    const value key = is_index ? value(*parse_integer(name.bytes())) : value(name);
    item = item_of(item, key, limits);
    if (item.is(kind::undefined) && !fallback.is(kind::none)) item = fallback;
  }
  return item;
}

/// What items are compared by.
struct sort_key {
  value operator()(const value& item) const {
    const value key = follow_path(item, path, limits);
    return !heeds_case && key.is(kind::string) ? apply_filter("lower", key, arguments(limits)) : key;
  }

  bool heeds_case;
  value path;
  budget& limits;
};

sort_key take_sort_key(arguments& given) {
  const bool heeds_case = given.take("case_sensitive", false).is_true();
  return {heeds_case, given.take("attribute", nullptr), given.limits};
}

/// The first key decides, then the second, and so on.
value sorted_by(const std::vector<value>& items, std::span<const sort_key> keys, bool descends, budget& limits) {
  std::vector<value> ranks;
  std::vector<std::size_t> order;
  for (const value& item : items) {
    std::vector<value> rank;
    for (const sort_key& key : keys) rank.push_back(key(item));
    order.push_back(ranks.size());
    ranks.emplace_back(std::move(rank)).charge(limits);
  }
  // NaN has no order, so this needs a sort that stays in bounds whatever the comparison says.
  for (std::size_t width = 1; width < order.size(); width *= 2) {
    std::vector<std::size_t> merged;
    const auto at = [&](std::size_t index) { return order.data() + std::min(index, order.size()); };
    for (std::size_t i = 0; i < order.size(); i += 2 * width)
      std::merge(
          at(i), at(i + width), at(i + width), at(i + 2 * width), std::back_inserter(merged),
          [&](std::size_t a, std::size_t b) { return compare(descends ? ">" : "<", ranks[a], ranks[b], limits); });
    order = std::move(merged);
  }
  std::vector<value> result;
  result.reserve(order.size());
  for (const std::size_t index : order) result.push_back(items[index]);
  return result;
}

value sort_filter(const value& input, arguments& given) {
  const bool descends = given.take("reverse", false).is_true();
  const sort_key whole = take_sort_key(given);
  std::vector<sort_key> keys;
  if (!whole.path.is(kind::string)) {
    keys.push_back(whole);
  } else {
    for (text& path : split(whole.path.as_text(), ",", unlimited, side::left))
      keys.push_back({whole.heeds_case, std::move(path), given.limits});
  }
  return sorted_by(items_of(input, given.limits), keys, descends, given.limits);
}

value dictsort_filter(const value& input, arguments& given) {
  const bool heeds_case = given.take("case_sensitive", false).is_true();
  const value by = given.take("by", text("key"));
  require(by.as_bytes() == "key" || by.as_bytes() == "value", "dictsort sorts by \"key\" or by \"value\"");
  const sort_key key{heeds_case, by.as_bytes() == "key" ? 0 : 1, given.limits};
  const bool descends = given.take("reverse", false).is_true();
  return sorted_by(pairs_of(input.as_dict(), given.limits), {&key, 1}, descends, given.limits);
}

template <bool Largest> value extreme_filter(const value& input, arguments& given) {
  const sort_key key = take_sort_key(given);
  std::optional<value> best;
  for (const value& item : items_of(input, given.limits))
    if (!best || compare(Largest ? ">" : "<", key(item), key(*best), given.limits)) best = item;
  return best.value_or(value());
}

value unique_filter(const value& input, arguments& given) {
  const sort_key key = take_sort_key(given);
  std::set<std::string> seen;
  reservation memory;
  std::vector<value> kept;
  for (const value& item : items_of(input, given.limits)) {
    std::optional<std::string> identity = dict::identity_of(key(item));
    require(identity.has_value(), "unique cannot tell lists or dicts apart");
    memory.grow(given.limits, identity->size());
    if (seen.insert(std::move(*identity)).second) kept.push_back(item);
  }
  return {std::move(kept), kind::iterator};
}

/// The arguments that `map` and `select` hand on to each call of a filter or a test.
arguments take_forwarded(arguments& given) {
  arguments rest(given.limits);
  for (value& item : given.take_rest()) rest.add(std::move(item));
  const dict keywords = given.take_keywords();
  for (const auto& [name, item] : keywords.entries()) rest.add(name.as_text(), item);
  return rest;
}

std::vector<value> items_if_true(const value& input, budget& limits) {
  return input.is_true() ? items_of(input, limits) : std::vector<value>();
}

value map_filter(const value& input, arguments& given) {
  std::vector<value> items = items_if_true(input, given.limits);
  if (const std::optional<value> filter = given.take_optional("")) {
    const arguments rest = take_forwarded(given);
    for (value& item : items) item = apply_filter(filter->as_bytes(), item, rest);
  } else {
    const value path = given.take("attribute");
    const value fallback = given.take("default", nullptr);
    for (value& item : items) item = follow_path(item, path, given.limits, fallback);
  }
  return {std::move(items), kind::iterator};
}

template <bool Keeps, bool ByAttribute> value select_filter(const value& input, arguments& given) {
  const value path = ByAttribute ? given.take("attribute") : nullptr;
  const std::optional<value> test = given.take_optional("");
  const arguments rest = take_forwarded(given);
  std::vector<value> items = items_if_true(input, given.limits);
  std::erase_if(items, [&](const value& item) {
    const value subject = follow_path(item, path, given.limits);
    return (test ? apply_test(test->as_bytes(), subject, rest) : subject.is_true()) != Keeps;
  });
  return {std::move(items), kind::iterator};
}

value join_filter(const value& input, arguments& given) {
  const text separator = to_text(given.take("d", text()), given.limits);
  const value path = given.take("attribute", nullptr);
  const std::vector<value> items = items_of(input, given.limits);
  text result;
  for (const value& item : items) {
    if (&item != items.data()) result.append(separator);
    result.append(to_text(follow_path(item, path, given.limits), given.limits));
  }
  return result;
}

value sum_filter(const value& input, arguments& given) {
  const value path = given.take("attribute", nullptr);
  value total = given.take("start", 0);
  for (const value& item : items_of(input, given.limits)) {
    total = calculate("+", total, follow_path(item, path, given.limits), given.limits);
    total.charge(given.limits);
  }
  return total;
}

value first_filter(const value& input, arguments& given) {
  if (input.is(kind::string)) return item_of(input, 0, given.limits);
  const value all = input.has_items() ? input : items_of(input, given.limits);
  value first = all.items().empty() ? value::undefined("the first item of an empty list") : all.items().front();
  all.consume(1);
  return first;
}

value last_filter(const value& input, arguments& given) {
  if (input.is(kind::iterator)) input.reject("a list");
  const bool is_indexed = input.is(kind::string) || input.is_indexed();
  return item_of(is_indexed ? input : items_of(input, given.limits), -1, given.limits);
}

value reverse_filter(const value& input, arguments& given) {
  if (input.is(kind::string)) return slice_of(input, nullptr, nullptr, -1, given.limits);
  std::vector<value> items = items_of(input, given.limits);
  std::ranges::reverse(items);
  return {std::move(items), input.is(kind::iterator) ? kind::list : kind::iterator};
}

value batch_filter(const value& input, arguments& given) {
  const std::size_t size = as_count(given.take("linecount"));
  const value fill = given.take("fill_with", nullptr);
  require(size > 0 && size <= max_items, "a batch has 1 to ", max_items, " items");
  const std::vector<value> items = items_of(input, given.limits);
  std::vector<value> batches;
  for (std::size_t at = 0; at < items.size(); at += size) {
    std::vector<value> batch(items.data() + at, items.data() + std::min(at + size, items.size()));
    if (!fill.is(kind::none)) batch.resize(size, fill);
    batches.emplace_back(std::move(batch));
  }
  return {std::move(batches), kind::iterator};
}

value items_filter(const value& input, arguments& given) {
  return {input.is(kind::undefined) ? std::vector<value>() : pairs_of(input.as_dict(), given.limits), kind::iterator};
}

value list_filter(const value& input, arguments& given) { return items_of(input, given.limits); }
value length_filter(const value& input, arguments& /*given*/) { return length_of(input); }

constexpr auto sequence_filter_table = std::to_array<builtin>({
    {"batch", batch_filter},
    {"count", length_filter},
    {"dictsort", dictsort_filter},
    {"first", first_filter},
    {"items", items_filter},
    {"join", join_filter},
    {"last", last_filter},
    {"length", length_filter},
    {"list", list_filter},
    {"map", map_filter},
    {"max", extreme_filter<true>},
    {"min", extreme_filter<false>},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"reverse", reverse_filter},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"sum", sum_filter},
    {"unique", unique_filter},
});

}  // namespace

std::span<const builtin> sequence_filters() { return sequence_filter_table; }

}  // namespace tgraph::detail::jinja
