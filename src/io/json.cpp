#include "json.hpp"

#include <tgraph/error.hpp>
#include <tgraph/io/checks.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <cstddef>
#include <set>
#include <vector>

namespace tgraph::detail {
namespace {

using nlohmann::json;

constexpr std::size_t max_bytes = 100'000'000;
constexpr std::size_t max_depth = 64;
constexpr std::size_t max_values = 1U << 22;

/// A pass that builds nothing, so that the limits hold before the document takes memory.
class validator final : public json::json_sax_t {
 public:
  explicit validator(std::string_view source) : source_(source) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) fail(source_, ": the key ", in_quotes(name), " appears twice");
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const json::exception& cause) override {
    std::string_view message = cause.what();
    message.remove_prefix(message.find("] ") + 2);
    fail(source_, ": this is not valid JSON: ", message.substr(0, message.find("; last read")).substr(0, 200));
  }

 private:
  bool count() {
    require(++values_ <= max_values, source_, ": the JSON holds more values than the limit of ", max_values);
    return true;
  }

  bool enter() {
    require(keys_.size() < max_depth, source_, ": the JSON is nested deeper than the limit of ", max_depth);
    keys_.emplace_back();
    return count();
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view source_;
  std::size_t values_ = 0;
  std::vector<std::set<std::string>> keys_;  ///< Those seen so far at each open level.
};

}  // namespace

json parse_json_object(std::string_view text, const std::string& source) {
  require(text.size() <= max_bytes, source, ": the JSON has ", text.size(), " bytes, over the limit of ", max_bytes);
  validator checks(source);
  json::sax_parse(text, &checks);
  json document = json::parse(text);
  require(document.is_object(), source, ": the JSON should be an object, but is of type ", document.type_name());
  return document;
}

json read_json_object(const std::string& path) {
  const mapped_file file(path);
  reject_placeholder(file.bytes(), path);
  const std::string_view text = as_text(file.bytes());
  require(text.substr(0, 4).find('\0') == std::string_view::npos, path,
          ": the file is UTF-16 or binary. Save it as UTF-8.");
  return parse_json_object(text, path);
}

std::string json_excerpt(const json& value) {
  constexpr std::size_t longest = 120;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace tgraph::detail
