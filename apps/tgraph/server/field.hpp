#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api_error.hpp"

namespace cli::server {

using json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, as in a token that is part of a character, become U+FFFD.
inline std::string spelled(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

inline json or_null(const std::string& text) { return text.empty() ? json() : json(text); }

/// A part of a request's body, which knows its own name for errors. Null counts as absent.
class field {
 public:
  explicit field(const json& value, std::string path = {}) : value_(&value), path_(std::move(path)) {}

  explicit operator bool() const { return !value_->is_null(); }
  const json& operator*() const { return *value_; }
  const json* operator->() const { return value_; }

  field operator[](const std::string& key) const {
    static const json absent;
    check(value_->is_object() || value_->is_null(), "an object");
    return field(value_->contains(key) ? (*value_)[key] : absent, path_.empty() ? key : path_ + '.' + key);
  }

  field otherwise(const field& other) const { return *this || !other ? *this : other; }

  /// None if it is absent.
  std::vector<field> items() const {
    check(value_->is_array() || value_->is_null(), "a list");
    std::vector<field> all;
    for (const json& item : *value_) all.emplace_back(item, path_ + '[' + std::to_string(all.size()) + ']');
    return all;
  }

  const field& required() const {
    if (!*this) refuse("is missing");
    return *this;
  }

  std::string text() const {
    required().check(value_->is_string(), "a string");
    return value_->get<std::string>();
  }
  std::string text(std::string_view usual) const { return *this ? text() : std::string(usual); }

  bool flag(bool usual = false) const {
    check(value_->is_boolean() || value_->is_null(), "true or false");
    return *this ? value_->get<bool>() : usual;
  }

  float number(float usual, int least, int most) const {
    if (!*this) return usual;
    check(value_->is_number() && *value_ >= least && *value_ <= most, "a number" + range(least, most));
    return value_->get<float>();
  }

  int whole(int usual, int least, int most = std::numeric_limits<int>::max()) const {
    if (!*this) return usual;
    const double given = value_->is_number() ? value_->get<double>() : 0.5;
    check(given >= least && given <= most && given == static_cast<int>(given), "a whole number" + range(least, most));
    return static_cast<int>(given);
  }

  /// The text of an object.
  std::string object() const {
    required().check(value_->is_object(), "an object");
    return spelled(*value_);
  }

  void check(bool holds, const std::string& wanted) const {
    if (!holds) refuse("must be " + wanted);
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw api_error(400, (path_.empty() ? "the body" : '"' + path_ + '"') + ' ' + problem, path_);
  }

 private:
  static std::string range(int least, int most) {
    return " from " + std::to_string(least) + " to " + std::to_string(most);
  }

  const json* value_;
  std::string path_;
};

}  // namespace cli::server
