#include "strings.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <string>

namespace tgraph::detail::jinja {
namespace {

/// Pieces of a text, by their first and last offsets.
class cuts {
 public:
  std::size_t size() const { return bounds_.size(); }

  void add(std::size_t begin, std::size_t end) {
    require(size() < max_items, "a string is cut into more than the limit of ", max_items, " pieces");
    bounds_.emplace_back(begin, end);
  }

  /// Turns offsets from the end of a text of this size into offsets from its start.
  void mirror(std::size_t size) {
    std::ranges::reverse(bounds_);
    for (auto& bounds : bounds_) bounds = {size - bounds.second, size - bounds.first};
  }

  std::vector<text> of(const text& source) const {
    std::vector<text> pieces;
    pieces.reserve(size());
    for (const auto& [begin, end] : bounds_) pieces.push_back(source.slice(begin, end));
    return pieces;
  }

 private:
  std::vector<std::pair<std::size_t, std::size_t>> bounds_;
};

std::string backwards(std::string_view bytes) { return {bytes.rbegin(), bytes.rend()}; }

cuts cut_at_separator(std::string_view bytes, std::string_view separator, std::size_t most) {
  require(!separator.empty(), "a string cannot be split at an empty separator");
  cuts pieces;
  std::size_t begin = 0;
  for (std::size_t end = 0; pieces.size() < most && (end = find_first(bytes, separator, begin)) != not_found;) {
    pieces.add(begin, end);
    begin = end + separator.size();
  }
  pieces.add(begin, bytes.size());
  return pieces;
}

/// The offsets count from the side given.
cuts cut_at_spaces(std::string_view bytes, std::size_t most, side from) {
  const auto skip = [&](std::size_t at, bool spaces) {
    while (at < bytes.size()) {
      const code_point next = from == side::left ? decode_at(bytes, at) : decode_before(bytes, bytes.size() - at);
      if (is_space(next.code) != spaces) break;
      at += next.size;
    }
    return at;
  };
  cuts pieces;
  for (std::size_t begin = skip(0, true); begin < bytes.size();) {
    const std::size_t end = pieces.size() < most ? skip(begin, false) : bytes.size();
    pieces.add(begin, end);
    begin = skip(end, true);
  }
  return pieces;
}

}  // namespace

// Unlike `string_view::find`, memmem is linear in the worst case.
std::size_t find_first(std::string_view bytes, std::string_view sought, std::size_t from) {
  if (from > bytes.size() || sought.size() > bytes.size() - from) return not_found;
  if (sought.empty()) return from;
  const void* found = memmem(bytes.data() + from, bytes.size() - from, sought.data(), sought.size());
  return found == nullptr ? not_found : static_cast<std::size_t>(static_cast<const char*>(found) - bytes.data());
}

std::size_t find_last(std::string_view bytes, std::string_view sought) {
  const std::size_t from_end = find_first(backwards(bytes), backwards(sought));
  return from_end == not_found ? not_found : bytes.size() - from_end - sought.size();
}

text strip(const text& source, side ends, std::optional<std::string_view> characters) {
  std::set<char32_t> listed;
  for (std::size_t at = 0; characters && at < characters->size(); at += decode_at(*characters, at).size)
    listed.insert(decode_at(*characters, at).code);
  const auto goes = [&](code_point each) { return characters ? listed.contains(each.code) : is_space(each.code); };

  const std::string_view bytes = source.bytes();
  std::size_t begin = 0;
  std::size_t end = bytes.size();
  while (ends != side::right && begin < end && goes(decode_at(bytes, begin))) begin += decode_at(bytes, begin).size;
  while (ends != side::left && begin < end && goes(decode_before(bytes, end))) end -= decode_before(bytes, end).size;
  return source.slice(begin, std::max(begin, end));
}

std::vector<text> split(const text& source, std::optional<std::string_view> separator, std::size_t most, side from) {
  cuts pieces = !separator           ? cut_at_spaces(source.bytes(), most, from)
                : from == side::left ? cut_at_separator(source.bytes(), *separator, most)
                                     : cut_at_separator(backwards(source.bytes()), backwards(*separator), most);
  if (from == side::right) pieces.mirror(source.size());
  return pieces.of(source);
}

std::vector<text> split_lines(const text& source, bool keeps_ends) {
  const std::string_view bytes = source.bytes();
  cuts lines;
  std::size_t begin = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    const code_point next = decode_at(bytes, at);
    const std::size_t after = at + (bytes.substr(at).starts_with("\r\n") ? 2 : next.size);
    if (is_line_break(next.code)) {
      lines.add(begin, keeps_ends ? after : at);
      begin = after;
    }
    at = after;
  }
  if (begin < bytes.size()) lines.add(begin, bytes.size());
  return lines.of(source);
}

text replace(const text& source, std::string_view old, const text& replacement, std::size_t most) {
  text result;
  std::size_t done = 0;
  for (std::size_t at = 0; most > 0 && (at = find_first(source.bytes(), old, at)) != not_found; --most) {
    result.append(source, done, at).append(replacement);
    at = done = at + old.size();
    if (old.empty()) at += at < source.size() ? decode_at(source.bytes(), at).size : 1;
  }
  result.append(source, done, source.size());
  return result;
}

text repeat(const text& source, std::size_t times) {
  text result;
  if (source.empty()) return result;
  result.check_room(std::min(times, max_string_bytes + 1) * source.size());
  for (; times > 0; --times) result.append(source);
  return result;
}

text pad(const text& source, std::size_t width, side ends, const text& fill) {
  const std::size_t missing = width - std::min(width, count_characters(source.bytes()));
  const std::size_t centred = missing / 2 + (missing & width & 1);
  const std::size_t before = ends == side::left ? missing : ends == side::right ? 0 : centred;
  text result = repeat(fill, before);
  result.append(source).append(repeat(fill, missing - before));
  return result;
}

text change_case(const text& source, letter_case wanted) {
  bool is_first = true;
  bool follows_letter = false;
  return respell(source, [&](char32_t code) -> std::optional<std::string> {
    const bool opens = wanted == letter_case::title ? !follows_letter : wanted == letter_case::capitalized && is_first;
    is_first = false;
    follows_letter = is_upper(code) || is_lower(code);
    if (code == 0xFFFD) return std::nullopt;
    return wanted == letter_case::upper ? upper_of(code) : opens ? title_of(code) : lower_of(code);
  });
}

text escape_html(const text& source) {
  return respell(source, [](char32_t code) -> std::optional<std::string> {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&#34;";
      case '\'': return "&#39;";
      default: return std::nullopt;
    }
  });
}

}  // namespace tgraph::detail::jinja
