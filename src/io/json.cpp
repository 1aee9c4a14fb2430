#include "json.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <cstddef>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

using nlohmann::json;

constexpr std::size_t max_bytes = 100'000'000;
constexpr std::size_t max_depth = 64;
constexpr std::size_t max_values = 1U << 22;

/// Empty containers are destroyed without an allocation.
void dismantle(json& value) noexcept {
  if (!value.is_structured()) return;
  for (json& part : value) dismantle(part);
  value.clear();
}

class document_builder final : public json::json_sax_t {
 public:
  document_builder(json& root, std::string_view source) : source_(source), next_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(json::value_t::string), next_->swap(value), true; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return enter(json::value_t::object); }
  bool start_array(std::size_t /*size*/) override { return enter(json::value_t::array); }
  bool end_object() override { return open_.pop_back(), true; }
  bool end_array() override { return open_.pop_back(), true; }

  bool key(string_t& name) override {
    const auto [place, is_new] = open_.back()->get_ref<json::object_t&>().try_emplace(name);
    if (!is_new) fail(source_, ": the key ", in_quotes(name), " appears twice");
    next_ = &place->second;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const json::exception& cause) override {
    std::string_view message = cause.what();
    message.remove_prefix(message.find("] ") + 2);
    fail(source_, ": this is not valid JSON: ", message.substr(0, message.find("; last read")).substr(0, 200));
  }

 private:
  bool add(json value) {
    require(++values_ <= max_values, source_, ": the JSON holds more values than the limit of ", max_values);
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool enter(json::value_t kind) {
    require(open_.size() < max_depth, source_, ": the JSON is nested deeper than the limit of ", max_depth);
    add(kind);
    open_.push_back(next_);
    return true;
  }

  std::string_view source_;
  std::size_t values_ = 0;
  std::vector<json*> open_;
  json* next_;  ///< Where the next value goes, unless that is in an array.
};

}  // namespace

json_document parse_json(std::string_view text, const std::string& source) {
  require(text.size() <= max_bytes, source, ": the JSON has ", text.size(), " bytes, over the limit of ", max_bytes);
  const std::shared_ptr<json> document(new json, [](json* whole) {
    dismantle(*whole);
    delete whole;
  });
  document_builder builder(*document, source);
  json::sax_parse(text, &builder);
  return document;
}

json_document parse_json_object(std::string_view text, const std::string& source) {
  json_document document = parse_json(text, source);
  require(document->is_object(), source, ": the JSON should be an object, but is of type ", document->type_name());
  return document;
}

json_document read_json_object(const std::string& path) {
  const mapped_file file(path);
  reject_placeholder(file.bytes(), path);
  const std::string_view text = as_text(file.bytes());
  require(text.substr(0, 4).find('\0') == std::string_view::npos, path,
          ": the file is UTF-16 or binary. Save it as UTF-8.");
  return parse_json_object(text, path);
}

const json& json_member(const json& object, const char* key) {
  static const json absent;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

std::string_view json_text(const json& value) {
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : std::string_view();
}

std::string json_excerpt(const json& value) {
  constexpr std::size_t longest = 120;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace tgraph::detail
