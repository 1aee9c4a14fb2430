#include "literals.hpp"

#include <nlohmann/json.hpp>

#include <utility>

namespace tgraph::detail {
namespace {

constexpr int deepest_literal = 64;
constexpr std::string_view gemma_quote = "<|\"|>";

/// Rewrites it in JSON's escapes. Models also write line ends as they are, which JSON forbids.
std::optional<std::string> read_quoted(reply_cursor& from, char quote) {
  std::string json = "\"";
  const auto add = [&](char character) {
    const std::string quoted = json_string({&character, 1});
    json.append(quoted, 1, quoted.size() - 2);
  };
  for (bool is_escaped = false; !from.is_at_end();) {
    const char next = from.rest().front();
    from.advance(1);
    if (std::exchange(is_escaped, false)) {
      if (next == 'x') {
        json += "\\u00";
      } else if (std::string_view("\"\\/bfnrtu").find(next) != std::string_view::npos) {
        json += {'\\', next};
      } else if (next == '\'') {
        json += next;
      } else {  // Python keeps the backslash, as regular expressions want.
        json += "\\\\";
        next >= 0 && next < ' ' ? add(next) : json.push_back(next);
      }
    } else if (next == quote) {
      return nlohmann::json::accept(json += '"') ? std::optional(json) : std::nullopt;
    } else if (next == '\\') {
      is_escaped = true;
    } else {
      next == '"' || (next >= 0 && next < ' ') ? add(next) : json.push_back(next);
    }
  }
  return std::nullopt;
}

bool is_at_string(reply_cursor& from) {
  reply_cursor ahead = from;
  const bool is_there = ahead.take("\"") || ahead.take("'") || ahead.take(gemma_quote);
  from.has_run_out |= ahead.has_run_out;
  return is_there;
}

std::optional<std::string> read_string(reply_cursor& from) {
  if (from.take("\"")) return read_quoted(from, '"');
  if (from.take("'")) return read_quoted(from, '\'');
  const std::optional<std::string_view> text = from.take(gemma_quote) ? from.take_until(gemma_quote) : std::nullopt;
  return text ? std::optional(json_string(*text)) : std::nullopt;
}

std::optional<std::string> read_word(reply_cursor& from) {
  from.skip_spaces();
  const std::optional<std::string_view> word = from.take_before_any(" \t\r\n,)]}\"'{[");
  if (word == "True") return "true";
  if (word == "False") return "false";
  if (word == "None") return "null";
  // nlohmann/json would skip a byte-order mark, and stop at a null.
  const auto is_plain = [](unsigned char letter) { return letter >= '+' && letter <= 'z'; };
  if (!word || !std::ranges::all_of(*word, is_plain) || !nlohmann::json::accept(*word)) return std::nullopt;
  return std::string(*word);
}

/// `read_one` gives the items between the commas. The last may have one too.
std::optional<std::string> read_items(reply_cursor& from, std::string_view bracket, auto read_one) {
  std::string items;
  while (!from.take(bracket)) {
    const std::optional<std::string> item = read_one();
    if (!item) return std::nullopt;
    items.append(items.empty() ? "" : ",").append(*item);
    if (!from.take(",")) return from.take(bracket) ? std::optional(items) : std::nullopt;
  }
  return items;
}

std::optional<std::string> enclosed(char first, std::optional<std::string> items, char last) {
  if (items) items = first + *items + last;
  return items;
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<std::string> read_members(reply_cursor& from, std::string_view assignment, std::string_view bracket,
                                        int depth) {
  const auto read_key = [&]() -> std::optional<std::string> {
    if (is_at_string(from)) return read_string(from);
    const std::optional<std::string_view> bare = from.take_before_any("\n:=,(){}[]<");
    return bare && !trimmed(*bare).empty() ? std::optional(json_string(trimmed(*bare))) : std::nullopt;
  };
  const auto read_member = [&]() -> std::optional<std::string> {
    from.skip_spaces();
    const std::optional<std::string> key = read_key();
    const std::optional<std::string> value =
        key && from.take(assignment) ? read_literal(from, depth + 1) : std::nullopt;
    return key && value ? std::optional(*key + ':' + *value) : std::nullopt;
  };
  return enclosed('{', read_items(from, bracket, read_member), '}');
}

std::optional<std::string> read_literal(reply_cursor& from, int depth) {
  if (depth > deepest_literal) return std::nullopt;
  const auto read_item = [&] { return read_literal(from, depth + 1); };
  if (from.take("{")) return read_members(from, ":", "}", depth);
  if (from.take("[")) return enclosed('[', read_items(from, "]", read_item), ']');
  if (from.take("(")) return enclosed('[', read_items(from, ")", read_item), ']');
  return is_at_string(from) ? read_string(from) : read_word(from);
}

}  // namespace tgraph::detail
