#pragma once

#include <tgraph/runtime/request.hpp>
#include <tgraph/text/reply_syntax.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

namespace detail {
class chat_template;
}

enum class role { system, user, assistant, tool };

struct message {
  tgraph::role role = role::user;
  std::string text;
  std::string reasoning{};              ///< What the assistant thought before it answered.
  std::vector<tool_call> tool_calls{};  ///< The assistant's.
  std::string tool_call_id{};           ///< Of the call whose result this is.
  std::string name{};                   ///< Of the tool whose result this is, or of the speaker.
  std::vector<std::string> parts{};     ///< In place of `text`: the content as several parts of text.
};

/// What a template reads beside the messages.
struct chat_options {
  std::vector<std::string> tools{};   ///< Each in JSON, as {"type": "function", "function": {"name": ...}}.
  std::optional<bool> thinking{};     ///< Turns reasoning on or off, if the template has a switch for it.
  std::string arguments{};            ///< More variables for the template, as a JSON object.
  bool add_generation_prompt = true;  ///< False gives the messages as a finished transcript.
  /// An answer's reasoning goes into `reasoning`, and not into its text. With tools it always does.
  bool separates_reasoning = false;

  bool sorts_answer() const { return separates_reasoning || !tools.empty(); }
};

/// Turns messages into the prompt that a model was trained to read, by running a Jinja template as transformers does.
/// Copies are cheap, and any number of threads may use one.
class chat_format {
 public:
  /// Takes the model's own template, or else the built-in one called `name`, one of `names()`.
  explicit chat_format(const tgraph::tokenizer& tokenizer, std::string_view name = {});

  static chat_format from_template(const tgraph::tokenizer& tokenizer, std::string_view jinja);

  /// Reads a Jinja file, or a JSON file with a "chat_template".
  static chat_format from_file(const tgraph::tokenizer& tokenizer, const std::filesystem::path& file);

  static std::vector<std::string_view> names();

  /// Empty unless it is built in.
  std::string_view name() const;

  /// The prompt that asks for the assistant's next message. If the last message is the assistant's, and calls no tool,
  /// the prompt stops inside it, so that the model goes on from there.
  /// Spellings of special tokens stay text unless the template itself wrote them.
  std::vector<token> encode(std::span<const message> messages, const chat_options& options = {}) const;

  /// The same prompt as text, for reading.
  std::string render(std::span<const message> messages, const chat_options& options = {}) const;

  /// The token with which the assistant ends its message, or -1 if there is none.
  token end_of_turn() const { return end_of_turn_; }

  /// How the model writes its reasoning and its calls: the first of `reply_syntaxes()` whose signs the template has.
  const reply_syntax& syntax() const { return syntax_; }

  /// For a family that the table lacks. The syntax's strings must outlive the format.
  void set_syntax(const reply_syntax& syntax) { syntax_ = syntax; }

  /// Whether a prompt ends with the marker that starts reasoning.
  bool opens_reasoning(std::span<const token> prompt) const;

  /// The template's Jinja.
  std::string_view source() const;

  const tgraph::tokenizer& tokenizer() const { return tokenizer_; }

 private:
  chat_format(std::shared_ptr<const detail::chat_template> program, tgraph::tokenizer tokenizer);

  tgraph::tokenizer tokenizer_;
  std::shared_ptr<const detail::chat_template> template_;
  token end_of_turn_;
  reply_syntax syntax_;
};

}  // namespace tgraph
