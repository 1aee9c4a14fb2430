#pragma once

#include <tgraph/runtime/request.hpp>
#include <tgraph/text/reply_syntax.hpp>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

namespace detail {
class tool_list;
}

/// What some more of an answer adds.
struct reply_part {
  std::string text{};
  std::string reasoning{};
  std::vector<tool_call> tool_calls{};
};

/// Sorts an answer into reasoning, text and calls as it arrives. The result does not depend on how it was cut into
/// pieces. What may be the start of a marker is held back, and so is a call until it is whole.
class reply_parser {
 public:
  /// `tools` are as in `chat_options`. Without any, nothing is a call.
  reply_parser(const reply_syntax& syntax, std::span<const std::string> tools, bool starts_in_reasoning = false);

  /// Takes whole UTF-8 characters.
  reply_part push(std::string_view text);

  /// A call that is not well formed counts as text, unless the answer `was_cut_off` in the middle of it.
  reply_part finish(bool was_cut_off = false);

 private:
  enum class place { start, reasoning, text, calls };
  enum class ending { none, complete, cut_off };

  reply_part take(ending end);
  bool take_start(ending end);
  bool take_reasoning(ending end, reply_part& found);
  bool take_text(ending end, reply_part& found);
  bool take_call(ending end, reply_part& found);
  void pass_on(std::size_t size, std::string& to);

  reply_syntax syntax_;
  std::shared_ptr<const detail::tool_list> tools_;  ///< Null without tools.
  place place_;
  std::string held_;
  std::string spaces_;         ///< They are dropped if a marker follows.
  bool drops_spaces_;          ///< A marker came last.
  bool is_first_call_ = true;  ///< Of its run.
};

/// Whether a special token must reach the parser as its spelling.
bool is_marker(const reply_syntax& syntax, std::string_view spelling);

}  // namespace tgraph
