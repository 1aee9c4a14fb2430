#include "jinja/builtins/call.hpp"
#include "operators.hpp"
#include "unicode.hpp"

#include <algorithm>
#include <cstdint>

namespace tgraph::detail::jinja {
namespace {

value bound_method(const value& owner, std::string_view name) { return {{owner, text(name)}, kind::method}; }

/// The positions that a slice picks from `size`.
struct stride {
  stride(const value& start, const value& stop, const value& by, std::size_t size)
      : step(by.is(kind::none) ? 1 : std::clamp<integer>(by.as_integer(), -INT64_MAX, INT64_MAX)) {
    require(step != 0, "a slice's step is zero");
    const integer length = size;
    const integer least = step > 0 ? 0 : -1;
    const integer most = least + length;
    const auto resolve = [&](const value& index, integer fallback) {
      if (index.is(kind::none)) return fallback;
      return std::clamp(index.as_integer() + (index.as_integer() < 0 ? length : 0), least, most);
    };
    first = resolve(start, step > 0 ? least : most);
    const integer distance = resolve(stop, step > 0 ? most : least) - first;
    count = static_cast<std::size_t>(std::max<integer>(0, (distance + step - (step > 0 ? 1 : -1)) / step));
  }

  std::size_t operator[](std::size_t index) const { return static_cast<std::size_t>(first + step * index); }

  integer step;
  integer first = 0;
  std::size_t count = 0;
};

text slice_of_text(const text& source, const stride& picks) {
  const std::string_view bytes = source.bytes();
  text result;
  if (picks.count == 0) return result;
  std::size_t at = offset_of(bytes, picks[0]);
  if (picks.step == 1) return source.slice(at, at + offset_of(bytes.substr(at), picks.count));
  for (std::size_t done = 0;;) {
    result.append(source, at, at + decode_at(bytes, at).size);
    if (++done == picks.count) return result;
    if (picks.step > 0) at += offset_of(bytes.substr(at), static_cast<std::size_t>(picks.step));
    for (integer back = picks.step; back < 0; ++back) at -= decode_before(bytes, at).size;
  }
}

std::optional<value> character_of(const value& owner, integer index, budget& limits) {
  const std::string_view bytes = owner.as_bytes();
  std::size_t at = index < 0 ? bytes.size() : offset_of(bytes, as_count(index));
  const std::size_t start = index < 0 ? at : 0;
  for (; index < 0 && at > 0; ++index) at -= decode_before(bytes, at).size;
  limits.scan(std::max(at, start) - std::min(at, start));
  if (index < 0 || at == bytes.size()) return std::nullopt;
  return value(owner.as_text().slice(at, at + decode_at(bytes, at).size), owner.is_safe());
}

}  // namespace

value attribute_of(const value& owner, std::string_view name) {
  if (owner.is(kind::undefined)) owner.reject("a value with attributes");
  if (has_method(owner, name)) return bound_method(owner, name);
  if (is_mutating_method(owner, name))
    return value::undefined(std::string(name) + ", which would change " + std::string(described(owner.type())));
  if (owner.is(kind::dict))
    if (const value* found = owner.as_dict().find(name)) return *found;
  if (owner.is(kind::object))
    if (std::optional<value> found = owner.as_object().attribute(name)) return *found;
  return value::undefined(name);
}

value item_of(const value& owner, const value& key, budget& limits) {
  if (owner.is(kind::undefined)) owner.reject("a value with items");
  if (key.is(kind::string)) limits.copy(key.as_text().size());
  if (owner.is(kind::dict))
    if (const value* found = owner.as_dict().find(key)) return *found;
  if (key.is(kind::string)) return attribute_of(owner, key.as_bytes());
  if (key.is_whole() && owner.is(kind::string))
    if (std::optional<value> found = character_of(owner, key.as_integer(), limits)) return *found;
  if (key.is_whole() && owner.is_indexed()) {
    const integer size = owner.items().size();
    const integer index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
    if (index >= 0 && index < size) return owner.items()[static_cast<std::size_t>(index)];
  }
  return value::undefined("the item at that index");
}

value slice_of(const value& owner, const value& start, const value& stop, const value& step, budget& limits) {
  if (owner.is(kind::string)) {
    limits.scan(owner.as_text().size());
    return {slice_of_text(owner.as_text(), {start, stop, step, length_of(owner)}), owner.is_safe()};
  }
  if (!owner.is_indexed()) owner.reject("a string or a list to slice");
  const stride picks(start, stop, step, length_of(owner));
  std::vector<value> items;
  items.reserve(picks.count);
  for (std::size_t i = 0; i < picks.count; ++i) items.push_back(owner.items()[picks[i]]);
  return {std::move(items), owner.type()};
}

std::vector<value> items_of(const value& owner, budget& limits) {
  std::vector<value> items;
  if (owner.is(kind::string)) {
    require(length_of(owner) <= max_items, "a string has more characters than a list's limit of ", max_items);
    for (std::size_t at = 0; at < owner.as_text().size(); at += items.back().as_text().size()) {
      items.emplace_back(owner.as_text().slice(at, at + decode_at(owner.as_bytes(), at).size));
      items.back().charge(limits);
    }
  } else if (owner.is(kind::dict)) {
    for (const dict::entry& entry : owner.as_dict().entries()) items.push_back(entry.first);
  } else if (!owner.is(kind::undefined)) {
    if (!owner.has_items()) owner.reject("something to iterate over");
    items.assign(owner.items().begin(), owner.items().end());
    owner.consume(items.size());
  }
  limits.spend(items.size());
  return items;
}

std::vector<value> pairs_of(const dict& owner, budget& limits) {
  limits.spend(owner.entries().size());
  std::vector<value> pairs;
  for (const auto& [key, item] : owner.entries()) pairs.emplace_back(std::vector{key, item}, kind::tuple);
  return pairs;
}

std::size_t length_of(const value& owner) {
  if (owner.is(kind::undefined)) return 0;
  if (owner.is(kind::string)) return count_characters(owner.as_bytes());
  if (owner.is(kind::dict)) return owner.as_dict().entries().size();
  if (!owner.has_items() || owner.is(kind::iterator)) owner.reject("something with a length");
  return owner.items().size();
}

std::size_t as_count(const value& number) {
  return static_cast<std::size_t>(std::clamp<integer>(number.as_integer(), 0, SIZE_MAX));
}

std::size_t as_bound(const value& index, std::size_t size, std::size_t fallback) {
  if (index.is(kind::none)) return fallback;
  return std::min(size, as_count(index.as_integer() + (index.as_integer() < 0 ? size : 0)));
}

}  // namespace tgraph::detail::jinja
