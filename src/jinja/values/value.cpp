#include "value.hpp"

#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <variant>

namespace tgraph::detail::jinja {

struct value::payload {
  template <class Content> explicit payload(Content given) : content(std::move(given)) {}

  std::variant<text, std::vector<value>, dict, std::weak_ptr<object>> content;
  std::size_t consumed = 0;
  reservation memory;
};

value::value(text string, bool is_safe)
    : kind_(kind::string), is_safe_(is_safe), payload_(std::make_shared<payload>(std::move(string))) {}

value::value(std::vector<value> items, kind type) : kind_(type) {
  require(items.size() <= max_items, "a list is longer than the limit of ", max_items, " items");
  for (const value& item : items) nest(item);
  payload_ = std::make_shared<payload>(std::move(items));
}

value::value(dict entries) : kind_(kind::dict) {
  for (const auto& [key, item] : entries.entries()) {
    nest(key);
    nest(item);
  }
  payload_ = std::make_shared<payload>(std::move(entries));
}

value::value(const std::shared_ptr<object>& target)
    : kind_(kind::object), payload_(std::make_shared<payload>(std::weak_ptr(target))) {}

value value::undefined(std::string_view name) {
  value result(text(name.substr(0, 200)));
  result.kind_ = kind::undefined;
  return result;
}

void value::nest(const value& part) {
  if (part.depth_ >= max_nesting) fail("a value is nested deeper than the limit of ", max_nesting);
  depth_ = std::max(depth_, part.depth_ + 1);
}

bool value::is_true() const {
  switch (kind_) {
    case kind::undefined:
    case kind::none: return false;
    case kind::boolean:
    case kind::integer: return integer_ != 0;
    case kind::real: return real_ != 0;
    case kind::string: return !as_text().empty();
    case kind::dict: return !as_dict().entries().empty();
    case kind::iterator:
    case kind::method:
    case kind::object: return true;
    default: return !items().empty();
  }
}

bool value::is_same(const value& other) const {
  if (kind_ != other.kind_) return false;
  if (is(kind::object)) return &as_object() == &other.as_object();
  return payload_ == other.payload_ && integer_ == other.integer_ && real_ == other.real_;
}

integer value::as_integer() const {
  if (!is_whole()) reject("an integer");
  return integer_;
}

double value::as_real() const {
  if (!is_number()) reject("a number");
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const text& value::as_text() const {
  if (!is(kind::string)) reject("a string");
  return std::get<text>(payload_->content);
}

const dict& value::as_dict() const {
  if (!is(kind::dict)) reject("a dict");
  return std::get<dict>(payload_->content);
}

object& value::as_object() const {
  if (!is(kind::object)) reject("a function or a namespace");
  object* target = std::get<std::weak_ptr<object>>(payload_->content).lock().get();
  require(target != nullptr, "a macro or a loop is used after the end of its block");
  return *target;
}

std::span<const value> value::items() const {
  if (!has_items() && !is(kind::method)) reject("a list");
  return std::span(std::get<std::vector<value>>(payload_->content)).subspan(payload_->consumed);
}

void value::consume(std::size_t count) const {
  if (is(kind::iterator)) payload_->consumed += std::min(count, items().size());
}

void value::reject(std::string_view wanted) const {
  if (is(kind::undefined) && payload_) fail(in_quotes(std::get<text>(payload_->content).bytes()), " is undefined");
  fail("expected ", wanted, ", but found ", described(kind_));
}

void value::charge(budget& limits) const {
  // What has another owner is the template's constant, the caller's input, or counted already.
  if (payload_.use_count() != 1 || !payload_->memory.empty()) return;
  std::size_t bytes = sizeof(payload);
  if (is(kind::string)) {
    bytes += 2 * as_text().size();
  } else if (is(kind::dict)) {
    for (const auto& [identity, place] : as_dict().places_) bytes += 2 * sizeof(dict::entry) + identity.size();
    for (const auto& [key, item] : as_dict().entries()) {
      key.charge(limits);
      item.charge(limits);
    }
  } else if (has_items()) {
    bytes += items().size_bytes();
    for (const value& item : items()) item.charge(limits);
  }
  payload_->memory.grow(limits, bytes);
}

std::optional<std::string> dict::identity_of(const value& key) {
  const auto bits = [](char tag, auto number) {
    const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
    return std::string(1, tag).append(bytes.data(), bytes.size());
  };
  if (key.is(kind::string)) return std::string("s").append(key.as_bytes());
  if (key.is_whole()) return bits('i', key.as_integer());
  if (key.is(kind::real)) {
    const double number = key.as_real();
    const bool is_whole = std::trunc(number) == number && std::abs(number) < 0x1p126;
    return is_whole ? bits('i', static_cast<integer>(number)) : bits('r', number);
  }
  if (key.is(kind::none)) return "n";
  if (key.is(kind::undefined)) return "u";
  if (!key.is(kind::tuple)) return std::nullopt;

  constexpr std::size_t longest = 1024;
  std::string whole = "t";
  for (const value& item : key.items()) {
    const std::optional<std::string> part = identity_of(item);
    if (!part) return std::nullopt;
    whole += bits(',', part->size()) + *part;
    require(whole.size() <= longest, "a tuple that is used as a key is longer than the limit of ", longest, " bytes");
  }
  return whole;
}

const value* dict::find_identity(const std::string& identity) const {
  const auto found = places_.find(identity);
  return found == places_.end() ? nullptr : &entries_[found->second].second;
}

const value* dict::find(const value& key) const {
  const std::optional<std::string> identity = identity_of(key);
  return identity ? find_identity(*identity) : nullptr;
}

const value* dict::find(std::string_view name) const { return find_identity(std::string("s").append(name)); }

void dict::set(value key, value item) {
  std::optional<std::string> identity = identity_of(key);
  if (!identity) key.reject("a key");
  require(entries_.size() < max_items, "a dict is larger than the limit of ", max_items, " items");
  const auto [place, is_new] = places_.try_emplace(std::move(*identity), entries_.size());
  if (is_new) entries_.emplace_back(std::move(key), value());
  entries_[place->second].second = std::move(item);
}

std::string_view described(kind type) {
  constexpr std::array names{"an undefined value", "none",           "a boolean",   "an integer", "a float",
                             "a string",           "a list",         "a tuple",     "a range",    "a dict's keys",
                             "a dict's values",    "a dict's items", "a generator", "a dict",     "a method",
                             "an object"};
  return names.at(static_cast<std::size_t>(type));
}

}  // namespace tgraph::detail::jinja
