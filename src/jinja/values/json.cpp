#include "operators.hpp"
#include "printing.hpp"
#include "strings.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace tgraph::detail::jinja {
namespace {

std::string json_escape(char32_t code) {
  if (code >= 0x10000) return json_escape(0xD800 + ((code - 0x10000) >> 10)) + json_escape(0xDC00 + (code & 0x3FF));
  if (const std::size_t at = std::u32string_view(U"\"\\\b\f\n\r\t").find(code); at != not_found)
    return {'\\', "\"\\bfnrt"[at]};
  char spelling[16];
  static_cast<void>(std::snprintf(spelling, sizeof spelling, "\\u%04x", static_cast<unsigned>(code)));
  return spelling;
}

class json_writer {
 public:
  explicit json_writer(arguments& given) : limits_(given.limits) {
    is_ascii_ = given.take("ensure_ascii", false).is_true();
    if (const value indent = given.take("indent", nullptr); !indent.is(kind::none)) {
      indent_ = indent.is(kind::string) ? indent.as_text() : repeat(text(" "), as_count(indent));
      limits_.scan(indent_->size());
      comma_ = text(",");
    }
    if (const value separators = given.take("separators", nullptr); !separators.is(kind::none)) {
      const std::vector<value> pair = items_of(separators, limits_);
      require(pair.size() == 2, "tojson needs two separators");
      comma_ = pair[0].as_text();
      colon_ = pair[1].as_text();
      limits_.copy(comma_.size() + colon_.size());
    }
    sorts_keys_ = given.take("sort_keys", false).is_true();
  }

  void write(const value& item, std::size_t level) {
    limits_.spend(1);
    switch (item.type()) {
      case kind::string: return write_string(item.as_text());
      case kind::list:
      case kind::tuple: return write_members("[]", item.items(), level);
      case kind::dict: {
        std::vector<value> pairs = pairs_of(item.as_dict(), limits_);
        if (sorts_keys_)
          std::ranges::stable_sort(pairs, [&](const value& a, const value& b) { return compare("<", a, b, limits_); });
        return write_members("{}", pairs, level);
      }
      default: out.append(spell_scalar(item));
    }
  }

  text out;

 private:
  static std::string spell_scalar(const value& item) {
    if (item.is(kind::none)) return "null";
    if (item.is(kind::boolean)) return item.is_true() ? "true" : "false";
    if (item.is(kind::integer)) return spell_integer(item.as_integer());
    if (!item.is(kind::real)) item.reject("something that JSON can hold");
    if (std::isinf(item.as_real())) return item.as_real() < 0 ? "-Infinity" : "Infinity";
    return std::isnan(item.as_real()) ? "NaN" : spell_real(item.as_real());
  }

  void write_string(const text& string) {
    limits_.scan(string.size());
    const text escaped = respell(string, [&](char32_t code) {
      const bool is_plain = code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !is_ascii_);
      return is_plain ? std::nullopt : std::optional(json_escape(code));
    });
    out.append("\"").append(escaped).append("\"");
  }

  void break_line(std::size_t level) {
    if (indent_) out.append("\n").append(repeat(*indent_, level));
  }

  /// An object's members are pairs.
  void write_members(std::string_view brackets, std::span<const value> members, std::size_t level) {
    out.append(brackets.substr(0, 1));
    for (const value& member : members) {
      if (&member != members.data()) out.append(comma_);
      break_line(level + 1);
      if (brackets == "{}") {
        const value& key = member.items()[0];
        write_string(key.is(kind::string) ? key.as_text() : text(spell_scalar(key)));
        out.append(colon_);
      }
      write(brackets == "{}" ? member.items()[1] : member, level + 1);
    }
    if (!members.empty()) break_line(level);
    out.append(brackets.substr(1));
  }

  budget& limits_;
  bool is_ascii_ = false;
  bool sorts_keys_ = false;
  std::optional<text> indent_;
  text comma_{", "};
  text colon_{": "};
};

/// Builds values straight from the parser's events, which keeps the order of keys.
class json_reader final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return add(nullptr); }
  bool boolean(bool truth) override { return add(truth); }
  bool number_integer(number_integer_t number) override { return add(number); }
  bool number_unsigned(number_unsigned_t number) override { return add(number); }
  bool string(string_t& bytes) override { return add(text(bytes, origin::caller)); }
  bool key(string_t& bytes) override { return string(bytes); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool end_array() override { return add(leave()); }

  bool number_float(number_float_t number, const string_t& spelling) override {
    const std::optional<integer> whole = parse_integer(spelling);
    return whole ? add(*whole) : add(number);
  }

  bool end_object() override {
    const std::vector<value> members = leave();
    dict entries;
    for (std::size_t i = 0; i < members.size(); i += 2) entries.set(members[i], members[i + 1]);
    return add(std::move(entries));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*cause*/) override {
    fail("this is not valid JSON, at byte ", position);
  }

  const value& result() const { return open_.front().front(); }

 private:
  bool add(value item) { return open_.back().push_back(std::move(item)), true; }

  bool enter() {
    require(open_.size() <= max_nesting / 2, "the JSON is nested deeper than the limit of ", max_nesting / 2);
    return open_.emplace_back(), true;
  }

  std::vector<value> leave() {
    std::vector<value> members = std::move(open_.back());
    open_.pop_back();
    return members;
  }

  std::vector<std::vector<value>> open_{1};
};

}  // namespace

value to_json(const value& item, arguments& given) {
  json_writer writer(given);
  writer.write(item, 0);
  return std::move(writer.out);
}

value from_json(std::string_view json, std::string_view source) try {
  json_reader reader;
  nlohmann::json::sax_parse(json, &reader);
  return reader.result();
} catch (const error& failure) {
  fail(source, ": ", failure.what());
}

}  // namespace tgraph::detail::jinja
