#include <tgraph/text/chat_format.hpp>

#include "chat_layout.hpp"
#include "utf8.hpp"

#include <tgraph/error.hpp>
#include <tgraph/io/checks.hpp>

#include <algorithm>
#include <optional>
#include <utility>

namespace tgraph {
namespace detail {
namespace {

chat_layout choose_layout(const tokenizer& tokenizer, std::string_view name) {
  const std::string_view source = tokenizer.chat_template();
  if (auto layout = name.empty() ? recognise_chat_template(source) : find_chat_layout(name)) return std::move(*layout);

  std::string names;
  for (const std::string_view known : chat_format::names()) names.append(names.empty() ? "" : ", ").append(known);
  require(name.empty(), "the chat format ", in_quotes(name), " is unknown; the formats are ", names);
  fail(tokenizer.source(),
       source.empty() ? ": the model has no chat template, and may not be a chat model"
                      : ": the model's chat template is not one that tgraph knows",
       ". Name the chat format that it was trained on (", names, "), or write the prompt yourself.");
}

/// Checks that the vocabulary has the layout's tokens, and spells out the start token.
chat_layout fitted(chat_layout layout, const tokenizer& tokenizer) {
  require(tokenizer.find(layout.end_of_turn).has_value(), tokenizer.source(), ": the chat format \"", layout.name,
          "\" needs the token ", layout.end_of_turn, ", which the model lacks. Name another format.");
  for (std::string* markup : {&layout.opening, &layout.user.before}) {
    if (!markup->starts_with("{start}")) continue;
    const std::optional<token> start = tokenizer.start_token();
    require(start.has_value(), tokenizer.source(), ": the chat format \"", layout.name,
            "\" needs a start token, which the model lacks. Name another format.");
    *markup = replace_all(*markup, "{start}", tokenizer.piece(*start));
  }
  return layout;
}

std::string_view without_thinking(std::string_view answer) {
  constexpr std::string_view end = "</think>";
  const std::size_t at = answer.rfind(end);
  if (at == std::string_view::npos) return answer;
  return answer.substr(std::min(answer.find_first_not_of('\n', at + end.size()), answer.size()));
}

/// A prompt as markup and messages. The parts point into `layout` and `messages`.
std::vector<prompt_part> lay_out(const chat_layout& layout, std::span<const message> messages) {
  require(!messages.empty() && messages.back().role == role::user, "a chat prompt must end with a user's message");
  std::vector<prompt_part> parts{{layout.opening, true}};
  const auto trimmed = [](const chat_layout::frame& frame, std::string_view text) {
    return frame.trims ? trim_start(trim_end(text)) : text;
  };
  const auto add = [&](const chat_layout::frame& frame, std::string_view text) {
    parts.insert(parts.end(), {{frame.before, true}, {trimmed(frame, text)}, {frame.after, true}});
  };

  std::optional<std::string_view> system = layout.default_system;
  if (messages.front().role == role::system) {
    system = messages.front().text;
    messages = messages.subspan(1);
  }
  const message* host = nullptr;  // The user's message that takes in the system prompt.
  if (system && layout.system_place == chat_layout::place::own_turn) {
    add(layout.system, *system);
  } else if (system) {
    const bool is_last = layout.system_place == chat_layout::place::last_user_turn;
    host = is_last ? &messages.back() : &*std::ranges::find(messages, role::user, &message::role);
  }

  for (const message& each : messages) {
    if (&each == host) {
      parts.push_back({layout.user.before, true});
      add(layout.system, *system);
      parts.push_back({layout.trims_with_system ? trim_end(each.text) : trimmed(layout.user, each.text)});
      parts.push_back({layout.user.after, true});
    } else if (each.role == role::user) {
      add(layout.user, each.text);
    } else if (each.role == role::assistant) {
      const chat_layout::frame& frame = layout.assistant;
      const std::string_view text = trimmed(frame, each.text);
      parts.insert(
          parts.end(),
          {{frame.before, true}, {layout.drops_thinking ? without_thinking(text) : text}, {frame.after, true}});
    } else {
      require(layout.system_place == chat_layout::place::own_turn, "the chat format \"", layout.name,
              "\" takes a system message only as the first");
      add(layout.system, each.text);
    }
  }
  parts.push_back({layout.request, true});
  return parts;
}

}  // namespace
}  // namespace detail

chat_format::chat_format(tgraph::tokenizer tokenizer, std::string_view name)
    : tokenizer_(std::move(tokenizer)),
      layout_(std::make_shared<const detail::chat_layout>(
          detail::fitted(detail::choose_layout(tokenizer_, name), tokenizer_))) {}

std::vector<std::string_view> chat_format::names() {
  std::vector<std::string_view> names;
  for (const detail::chat_layout& layout : detail::chat_layouts()) names.push_back(layout.name);
  return names;
}

std::string_view chat_format::name() const { return layout_->name; }

std::vector<token> chat_format::encode(std::span<const message> messages) const {
  return tokenizer_.encode(detail::lay_out(*layout_, messages));
}

std::string chat_format::render(std::span<const message> messages) const {
  std::string text;
  for (const prompt_part& part : detail::lay_out(*layout_, messages)) text += part.text;
  return text;
}

token chat_format::end_of_turn() const { return *tokenizer_.find(layout_->end_of_turn); }

}  // namespace tgraph
