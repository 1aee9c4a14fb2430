#pragma once

#include <tgraph/text/tokenizer.hpp>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

namespace detail {
struct chat_layout;
}

enum class role { system, user, assistant };

struct message {
  tgraph::role role = role::user;
  std::string text;
};

/// The markup in which a model was trained to read a conversation.
class chat_format {
 public:
  /// Takes the format called `name`, one of `names()`. Without a name it recognises the model's chat
  /// template, and throws if that is absent or unknown.
  explicit chat_format(tgraph::tokenizer tokenizer, std::string_view name = {});

  static std::vector<std::string_view> names();

  std::string_view name() const;

  /// The prompt that asks for the assistant's next message, with its start token if the format has one.
  /// Spellings of special tokens inside the messages stay text.
  std::vector<token> encode(std::span<const message> messages) const;

  /// The same prompt as text, for reading.
  std::string render(std::span<const message> messages) const;

  /// The token with which the assistant ends its message.
  token end_of_turn() const;

 private:
  tgraph::tokenizer tokenizer_;
  std::shared_ptr<const detail::chat_layout> layout_;
};

}  // namespace tgraph
