#pragma once

#include <tgraph/graph/op.hpp>
#include <tgraph/runtime/request.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <concepts>
#include <list>
#include <optional>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// A request's sequence in the model that drafts, which trails that of the trunk. Position p of a prediction head takes
/// token p and the trunk's hidden state at p - 1, and that of a drafter of blocks the trunk's taps at p.
struct drafter_sequence {
  sampler picker;
  int slot = none;
  int settled = 0;                 ///< The positions that were made from the trunk's states.
  int waiting = 0;                 ///< Those after them whose states are known.
  std::vector<float> states{};     ///< Of the waiting ones, on the host.
  std::span<const float> fresh{};  ///< Of those after them, still where the trunk's last step left them.
  std::vector<float> own_state{};  ///< A head's last.
  std::vector<token> block{};
  std::vector<float> block_logits{};  ///< For a Markov head.
};

/// A request between `submit` and its last event.
struct active_request {
  request_id id = 0;
  request given;  ///< Its prompt grows into the whole text, with the stop token.
  sampler picker;
  generation answer{};
  int left = 0;            ///< Tokens that the answer may still have.
  bool can_queue = false;  ///< No step needs the host to have seen the last one's token.
  bool has_run = false;
  bool is_over = false;
  std::exception_ptr failure{};

  int slot = none;  ///< While it is running.
  std::optional<drafter_sequence> drafter{};

  // Of the newest step.
  int rows = 0;
  int drafts = 0;
  int accepted = 0;
  int pending_pick = none;  ///< The output that will be its next token.
  bool is_refuted = false;  ///< A draft was wrong, so later outputs are void.

  explicit active_request(request wanted) : given(std::move(wanted)), picker(given.options.sampling) {
    picker.seek(given.first_pick);
  }

  std::vector<token>& text() { return given.prompt; }
  const std::vector<token>& text() const { return given.prompt; }
  int length() const { return static_cast<int>(text().size()); }
  bool scores_prompt() const {
    return given.options.prompt_logprobs && std::ssize(answer.prompt_logprobs) + 1 < answer.prompt_tokens;
  }

  void end(stop_reason why) {
    if (!std::exchange(is_over, true)) answer.reason = why;
  }

  void fail_with(std::exception_ptr cause) noexcept {
    if (!failure) failure = std::move(cause);
    is_over = true;
    answer.reason = stop_reason::failed;
  }

  /// What `action` throws ends this request and no other.
  void attempt(std::invocable auto action) noexcept try { action(); } catch (...) {
    fail_with(std::current_exception());
  }
};

/// Requests move between lists without allocating.
using request_list = std::list<active_request>;

}  // namespace tgraph::detail
