#include "call.hpp"
#include "jinja/values/operators.hpp"
#include "jinja/values/printing.hpp"
#include "jinja/values/strings.hpp"

#include <array>

namespace tgraph::detail::jinja {
namespace {

/// A safe string's methods give safe strings, and escape what they put in.
value like(const value& self, text result) { return {std::move(result), self.is_safe()}; }
text inserted_in(const value& self, const value& part) {
  return self.is_safe() && !part.is_safe() ? escape_html(part.as_text()) : part.as_text();
}

value list_like(const value& self, std::vector<text> pieces, kind type = kind::list) {
  std::vector<value> items;
  items.reserve(pieces.size());
  for (text& piece : pieces) items.push_back(like(self, std::move(piece)));
  return {std::move(items), type};
}

std::optional<std::string_view> bytes_or_none(const value& item) {
  return item.is(kind::none) ? std::nullopt : std::optional(item.as_bytes());
}

std::size_t take_most(arguments& given, std::string_view name) {
  const value most = given.take(name, -1);
  return most.as_integer() < 0 ? unlimited : as_count(most);
}

/// The part that the arguments `start` and `end` leave to search.
struct search_window {
  search_window(const value& self, arguments& given) : bytes(self.as_bytes()) {
    const std::optional<value> start = given.take_optional("start");
    if (!start) return;
    const std::size_t length = length_of(self);
    skipped = as_bound(*start, length, 0);
    const std::size_t end = as_bound(given.take("end", nullptr), length, length);
    exists = skipped <= end && (start->is(kind::none) || as_count(*start) <= length);
    bytes = bytes.substr(0, offset_of(bytes, end));
    bytes.remove_prefix(offset_of(bytes, skipped));
  }

  std::string_view bytes;
  std::size_t skipped = 0;  ///< Characters before it.
  bool exists = true;
};

template <side Ends> value strip_method(const value& self, arguments& given) {
  return like(self, strip(self.as_text(), Ends, bytes_or_none(given.take("chars", nullptr))));
}

template <side From> value split_method(const value& self, arguments& given) {
  const value separator = given.take("sep", nullptr);
  return list_like(self, split(self.as_text(), bytes_or_none(separator), take_most(given, "maxsplit"), From));
}

value splitlines_method(const value& self, arguments& given) {
  return list_like(self, split_lines(self.as_text(), given.take("keepends", false).is_true()));
}

template <side From> value partition_method(const value& self, arguments& given) {
  const value separator = given.take("sep");
  std::vector<text> pieces = split(self.as_text(), separator.as_bytes(), 1, From);
  if (pieces.size() == 2) {
    const std::size_t at = pieces[0].size();
    pieces.insert(pieces.begin() + 1, self.as_text().slice(at, at + separator.as_text().size()));
  } else {
    pieces.insert(From == side::left ? pieces.end() : pieces.begin(), 2, text());
  }
  return list_like(self, std::move(pieces), kind::tuple);
}

template <side End> bool has_affix(std::string_view bytes, std::string_view affix) {
  return End == side::left ? bytes.starts_with(affix) : bytes.ends_with(affix);
}

template <side End> value affix_method(const value& self, arguments& given) {
  const value affixes = given.take("affix");
  const search_window window(self, given);
  for (const value& affix : affixes.is(kind::tuple) ? affixes.items() : std::span(&affixes, 1)) {
    given.limits.copy(affix.as_text().size());
    if (window.exists && has_affix<End>(window.bytes, affix.as_bytes())) return true;
  }
  return false;
}

template <side End> value remove_affix_method(const value& self, arguments& given) {
  const value affix = given.take("affix");
  if (!has_affix<End>(self.as_bytes(), affix.as_bytes())) return self;
  const std::size_t begin = End == side::left ? affix.as_text().size() : 0;
  return like(self, self.as_text().slice(begin, begin + self.as_text().size() - affix.as_text().size()));
}

template <side From, bool MustFind> value find_method(const value& self, arguments& given) {
  const value sought = given.take("sub");
  const search_window window(self, given);
  const std::size_t at =
      From == side::left ? find_first(window.bytes, sought.as_bytes()) : find_last(window.bytes, sought.as_bytes());
  if (window.exists && at != not_found) return window.skipped + count_characters(window.bytes.substr(0, at));
  require(!MustFind, "a string lacks ", in_quotes(sought.as_bytes()));
  return -1;
}

value count_method(const value& self, arguments& given) {
  const value sought = given.take("sub");
  const search_window window(self, given);
  const std::string_view part = sought.as_bytes();
  if (part.empty()) return window.exists ? count_characters(window.bytes) + 1 : 0;
  std::size_t count = 0;
  for (std::size_t at = 0; (at = find_first(window.bytes, part, at)) != not_found; at += part.size()) ++count;
  return count;
}

value replace_method(const value& self, arguments& given) {
  const value old = given.take("old");
  const text replacement = inserted_in(self, given.take("new"));
  return like(self, replace(self.as_text(), old.as_bytes(), replacement, take_most(given, "count")));
}

value join_method(const value& self, arguments& given) {
  const std::vector<value> items = items_of(given.take("iterable"), given.limits);
  text result;
  for (const value& item : items) {
    if (&item != items.data()) result.append(self.as_text());
    result.append(inserted_in(self, item));
  }
  return like(self, std::move(result));
}

template <letter_case Wanted> value case_method(const value& self, arguments& /*given*/) {
  return like(self, change_case(self.as_text(), Wanted));
}

template <side Filled> value pad_method(const value& self, arguments& given) {
  const std::size_t width = as_count(given.take("width"));
  const value fill = given.take("fillchar", text(" "));
  require(length_of(fill) == 1, "the filling must be one character");
  return like(self, pad(self.as_text(), width, Filled, fill.as_text()));
}

value zfill_method(const value& self, arguments& given) {
  const text& source = self.as_text();
  const std::size_t sign = source.bytes().find_first_of("+-") == 0 ? 1 : 0;
  const std::size_t width = std::max(as_count(given.take("width")), sign) - sign;
  return like(self, source.slice(0, sign).append(pad(source.slice(sign, source.size()), width, side::left, text("0"))));
}

std::size_t count_where(const value& self, bool (*holds)(char32_t)) {
  const std::string_view bytes = self.as_bytes();
  std::size_t count = 0;
  for (std::size_t at = 0; at < bytes.size(); at += decode_at(bytes, at).size)
    count += holds(decode_at(bytes, at).code);
  return count;
}

template <bool (*Holds)(char32_t)> value all_method(const value& self, arguments& /*given*/) {
  return self.is_true() && count_where(self, Holds) == length_of(self);
}

template <bool (*Wanted)(char32_t), bool (*Other)(char32_t)> value is_case_method(const value& self, arguments&) {
  return count_where(self, Wanted) > 0 && count_where(self, Other) == 0;
}

value isascii_method(const value& self, arguments& /*given*/) {
  return count_where(self, [](char32_t code) { return code >= 0x80; }) == 0;
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }

constexpr auto string_method_table = std::to_array<builtin>({
    {"capitalize", case_method<letter_case::capitalized>},
    {"center", pad_method<side::both>},
    {"count", count_method},
    {"endswith", affix_method<side::right>},
    {"find", find_method<side::left, false>},
    {"format", format_with_braces},
    {"index", find_method<side::left, true>},
    {"isalnum", all_method<is_alphanumeric>},
    {"isalpha", all_method<is_letter>},
    {"isascii", isascii_method},
    {"isdecimal", all_method<is_decimal>},
    {"isdigit", all_method<is_digit>},
    {"islower", is_case_method<is_lower, is_upper>},
    {"isnumeric", all_method<is_numeric>},
    {"isspace", all_method<is_space>},
    {"isupper", is_case_method<is_upper, is_lower>},
    {"join", join_method},
    {"ljust", pad_method<side::right>},
    {"lower", case_method<letter_case::lower>},
    {"lstrip", strip_method<side::left>},
    {"partition", partition_method<side::left>},
    {"removeprefix", remove_affix_method<side::left>},
    {"removesuffix", remove_affix_method<side::right>},
    {"replace", replace_method},
    {"rfind", find_method<side::right, false>},
    {"rindex", find_method<side::right, true>},
    {"rjust", pad_method<side::left>},
    {"rpartition", partition_method<side::right>},
    {"rsplit", split_method<side::right>},
    {"rstrip", strip_method<side::right>},
    {"split", split_method<side::left>},
    {"splitlines", splitlines_method},
    {"startswith", affix_method<side::left>},
    {"strip", strip_method<side::both>},
    {"title", case_method<letter_case::title>},
    {"upper", case_method<letter_case::upper>},
    {"zfill", zfill_method},
});

}  // namespace

std::span<const builtin> string_methods() { return string_method_table; }

}  // namespace tgraph::detail::jinja
