#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// A chat format as data. In its markup, "{start}" is the spelling of the model's start token.
struct chat_layout {
  struct frame {
    std::string before{};
    std::string after{};
    bool trims = false;  ///< Takes the white space from both ends of the message.

    // As an aggregate inside another, g++ 12 would destroy its strings twice if a later allocation failed.
    frame() = default;
    frame(std::string_view first, std::string_view last, bool is_trimmed = false)
        : before(first), after(last), trims(is_trimmed) {}
  };

  enum class place { own_turn, first_user_turn, last_user_turn };

  std::string_view name;
  std::string opening{};
  frame system{};
  frame user{};
  frame assistant{};
  std::string request{};  ///< Ends the prompt.
  std::string_view end_of_turn{};
  place system_place = place::own_turn;
  std::optional<std::string> default_system{};
  bool trims_with_system = false;  ///< A user's turn is trimmed only after the system prompt has joined it.
  bool drops_thinking = false;     ///< Earlier answers lose all up to "</think>".
};

std::vector<chat_layout> chat_layouts();

std::optional<chat_layout> find_chat_layout(std::string_view name);

/// The layout that gives what this Jinja template gives for a chat without tools, if there is one.
std::optional<chat_layout> recognise_chat_template(std::string_view source);

}  // namespace tgraph::detail
