#pragma once

#include "value.hpp"

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

// Python's operators, and Jinja's ways to reach into a value.
namespace tgraph::detail::jinja {

/// `symbol` is one of `+ - * / // % **`.
value calculate(std::string_view symbol, const value& left, const value& right, budget& limits);

/// `symbol` is one of `== != < <= > >= in`, or "not in".
bool compare(std::string_view symbol, const value& left, const value& right, budget& limits);

/// `owner.name`, which prefers a method to a key.
value attribute_of(const value& owner, std::string_view name);

/// `owner[key]`, which prefers a key to a method.
value item_of(const value& owner, const value& key, budget& limits);

/// `owner[start:stop:step]`, with none for what is left out.
value slice_of(const value& owner, const value& start, const value& stop, const value& step, budget& limits);

/// What `for` goes over: a string's characters, a dict's keys, or items. It uses up an iterator.
std::vector<value> items_of(const value& owner, budget& limits);

/// A dict's entries as tuples.
std::vector<value> pairs_of(const dict& owner, budget& limits);

std::size_t length_of(const value& owner);

/// An integer as a count: 0 if it is negative, and at most what a size can hold.
std::size_t as_count(const value& number);

/// A slice's bound as an index from 0 to `size`, or `fallback` for none.
std::size_t as_bound(const value& index, std::size_t size, std::size_t fallback);

}  // namespace tgraph::detail::jinja
