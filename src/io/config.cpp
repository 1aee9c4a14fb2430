#include "config.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "json.hpp"

namespace tgraph::detail {
namespace {

using nlohmann::json;

bool is_positive(const json& value) {
  return value.is_number() && value.get<double>() >= std::numeric_limits<float>::min() &&
         value.get<double>() <= std::numeric_limits<float>::max();
}

}  // namespace

config::config(const std::string& path) : source_(path), object_(read_json_object(path)) {}

bool config::has(std::string_view key) const { return object_->contains(key) && !is_null(key); }

bool config::is_null(std::string_view key) const {
  const auto found = object_->find(key);
  return found != object_->end() && found->is_null();
}

bool config::is_text(std::string_view key) const { return has(key) && at(key).is_string(); }

std::vector<std::string> config::keys() const {
  std::vector<std::string> result;
  for (const auto& item : object_->items())
    if (!item.value().is_null()) result.push_back(item.key());
  return result;
}

config config::section(std::string_view key) const {
  if (has(key) && !at(key).is_object()) refuse(key, "it should be an object");
  config result = *this;
  result.prefix_ = concatenate(prefix_, key, ".");
  result.object_ = has(key) ? std::shared_ptr<const json>(object_, &at(key)) : parse_json("{}", source_);
  return result;
}

int config::count(std::string_view key, std::optional<int> fallback, int least) const {
  if (fallback && !has(key)) return *fallback;
  const double value = at(key).is_number() ? at(key).get<double>() : -1;
  if (value < least || value > std::numeric_limits<int>::max() || value != std::floor(value))
    refuse(key, concatenate("it should be a whole number from ", least, " to 2^31 - 1"));
  return static_cast<int>(value);
}

double config::positive(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  if (!is_positive(at(key))) refuse(key, "it should be a positive number that a float can hold");
  return at(key).get<double>();
}

std::string config::text(std::string_view key, std::optional<std::string_view> fallback) const {
  if (fallback && !has(key)) return std::string(*fallback);
  if (!at(key).is_string()) refuse(key, "it should be a string");
  return at(key).get<std::string>();
}

bool config::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!at(key).is_boolean()) refuse(key, "it should be true or false");
  return at(key).get<bool>();
}

std::vector<float> config::positives(std::string_view key) const {
  const json& list = at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_positive))
    refuse(key, "it should be a list of positive numbers");
  return list.get<std::vector<float>>();
}

std::vector<int> config::counts(std::string_view key) const {
  const json& list = at(key);
  if (!list.is_array()) return {count(key, {}, 0)};
  const auto is_count = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= 1 << 30;
  };
  if (!std::all_of(list.begin(), list.end(), is_count)) refuse(key, "it should be a list of whole numbers");
  return list.get<std::vector<int>>();
}

std::vector<std::string> config::texts(std::string_view key) const {
  const json& list = at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), [](const json& item) { return item.is_string(); }))
    refuse(key, "it should be a list of strings");
  return list.get<std::vector<std::string>>();
}

void config::allow_only(std::string_view key, std::string_view supported) const {
  if (has(key) && at(key) != *parse_json(supported, source_))
    refuse(key, concatenate("only ", supported, " is supported"));
}

void config::refuse(std::string_view key, std::string_view reason) const {
  const auto found = object_->find(key);
  fail(source_, ": ", in_quotes(concatenate(prefix_, key)), " is ",
       found == object_->end() ? std::string("absent") : json_excerpt(*found), ", but ", reason);
}

const json& config::at(std::string_view key) const {
  if (!has(key)) fail(source_, ": ", in_quotes(concatenate(prefix_, key)), " is missing");
  return *object_->find(key);
}

}  // namespace tgraph::detail
