#pragma once

#include <tgraph/plan/report.hpp>
#include <tgraph/runtime/request.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/reply_parser.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

// Requests of text, as requests of tokens.
namespace tgraph::detail {

struct reply_reading {
  reply_syntax syntax;
  reply_parser parser;
};

std::vector<token> encode_prompt(const tokenizer& words, std::string_view prompt);

/// Gives a request's events their text, and applies its stop strings. If the answer `continues` the prompt's text, it
/// may start with a space, or inside a character.
request with_text(request wanted, const tokenizer& words, bool continues, std::optional<reply_reading> reading = {});

/// A request with text for the answer to a chat.
request chat_request(const chat_format& format, std::span<const message> messages, const chat_options& prompt,
                     request wanted, const model_info& info);

/// Whether the answer goes on with the last message.
bool continues_answer(std::span<const message> messages, const chat_options& prompt);

}  // namespace tgraph::detail
