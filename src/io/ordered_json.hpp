#pragma once

#include <tgraph/base/error.hpp>

#include <nlohmann/json.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

/// Reads JSON without keeping it, and throws if keeping it would take too much stack, memory or time.
class json_size_check final : public nlohmann::json::json_sax_t {
 public:
  explicit json_size_check(std::string_view what) : what_(what) {}

  bool null() override { return count(1); }
  bool boolean(bool /*value*/) override { return count(1); }
  bool number_integer(number_integer_t /*value*/) override { return count(1); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(1); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(1); }
  bool string(string_t& /*value*/) override { return count(4); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool end_object() override { return keys_.pop_back(), true; }

  bool start_object(std::size_t /*size*/) override {
    require(keys_.size() < deepest, what_, " is nested over ", deepest, " deep");
    keys_.push_back(0);
    return count(4);
  }

  /// An ordered object compares each new key with all that it has.
  bool key(string_t& /*name*/) override { return count(4 + keys_.back()++ / 32); }

  /// The library's own message would quote the text.
  bool parse_error(std::size_t offset, const std::string& /*token*/,
                   const nlohmann::json::exception& /*cause*/) override {
    fail(what_, " is not JSON in UTF-8: see byte ", offset);
  }

 private:
  static constexpr std::size_t deepest = 100;
  static constexpr std::size_t most_cost = 1 << 22;

  bool count(std::size_t cost) {
    require((cost_ += cost) <= most_cost, what_, " has too many values");
    return true;
  }

  std::string_view what_;
  std::vector<std::size_t> keys_;  ///< Of each object or array that is open.
  std::size_t cost_ = 0;
};

/// For JSON from anyone, whose keys keep their order. `what` names it in errors.
inline nlohmann::ordered_json parse_ordered_json(std::string_view text, std::string_view what) {
  json_size_check check(what);
  nlohmann::json::sax_parse(text, &check);
  return nlohmann::ordered_json::parse(text);
}

}  // namespace tgraph
