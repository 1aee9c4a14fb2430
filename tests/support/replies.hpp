#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/text/reply_parser.hpp>

#include <algorithm>
#include <string>

#include "support/random.hpp"

namespace tgraph::testing {

inline const reply_syntax& syntax_named(std::string_view name) {
  return *std::ranges::find(reply_syntaxes(), name, &reply_syntax::name);
}

/// Each piece has `size` bytes, and the rest of its last character.
inline reply_part parse_in_pieces(reply_parser parser, std::string_view text, std::size_t size,
                                  bool was_cut_off = false) {
  reply_part whole;
  const auto add = [&](const reply_part& more) {
    whole.text += more.text;
    whole.reasoning += more.reasoning;
    whole.tool_calls.insert(whole.tool_calls.end(), more.tool_calls.begin(), more.tool_calls.end());
  };
  while (!text.empty()) {
    std::size_t end = std::min(size, text.size());
    while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
    add(parser.push(text.substr(0, end)));
    text.remove_prefix(end);
  }
  add(parser.finish(was_cut_off));
  return whole;
}

/// As reasoning|text|calls.
inline std::string described(const reply_part& reply) {
  std::string text = reply.reasoning + '|' + reply.text + '|';
  for (const tool_call& call : reply.tool_calls) text += call.name + call.arguments;
  return text;
}

}  // namespace tgraph::testing
