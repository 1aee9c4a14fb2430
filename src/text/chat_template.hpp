#pragma once

#include "chat_built_in.hpp"
#include "chat_settings.hpp"
#include "jinja/render.hpp"

#include <tgraph/text/chat_format.hpp>

#include <optional>
#include <span>
#include <string>

namespace tgraph::detail {

/// Whether the model is to go on with this message, if it is the last.
inline bool is_begun_answer(const message& last) { return last.role == role::assistant && last.tool_calls.empty(); }

inline bool stops_in_reasoning(const message& begun) {
  return !begun.reasoning.empty() && begun.text.empty() && begun.parts.empty();
}

/// A parsed template, and the way in which transformers hands it a chat.
class chat_template {
 public:
  /// `source` names it in errors.
  chat_template(const chat_settings& settings, std::string source, const built_in_format* built_in = nullptr);

  jinja::text render(std::span<const message> messages, const chat_options& options) const;

  /// What it writes after an answer, if it can write one: at the end of the chat, or else before the user's next turn.
  std::optional<jinja::text> closing_of_answer(bool is_last) const;

  std::string_view text_of_template() const { return jinja_; }

  /// The row that suits it, without the markers of reasoning if it has none.
  const reply_syntax& syntax() const { return syntax_; }

  const built_in_format* built_in() const { return built_in_; }

 private:
  /// The ways to hand over messages that a template does not take as they are.
  enum adaptation : unsigned {
    joined_parts = 1,
    arguments_as_json = 2,
    empty_reasoning = 4,
    system_in_user_turn = 8,
    text_as_part = 16,
  };

  jinja::dict variables_for(const chat_options& options) const;
  jinja::text run(const jinja::dict& variables, std::span<const message> messages, const chat_options& options,
                  unsigned adaptations) const;
  bool writes_content(unsigned adaptations) const;
  static jinja::value to_value(const message& given, unsigned adaptations, bool is_begun);

  std::string source_;
  const built_in_format* built_in_;
  std::string jinja_;
  reply_syntax syntax_;
  jinja::block usual_;
  std::optional<jinja::block> with_tools_;
  jinja::dict tokens_;
  std::string_view thinking_switch_;
  unsigned always_ = 0;  ///< Adaptations.
};

}  // namespace tgraph::detail
