#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Drafts with a multi-token-prediction head, whose sequence trails one of its trunk. Position p of the head takes
/// token p and the trunk's hidden state at p - 1, so this keeps the hidden states that the head has yet to take.
class head_drafts {
 public:
  head_drafts(model head, const model_info& trunk, const sampling_options& sampling, bool on_host)
      : head_(std::move(head)),
        sequence_(head_.start()),
        sampler_(for_drafts(sampling, on_host)),
        size_(trunk.hidden_size),
        waiting_((trunk.batch + 1) * size_),
        own_state_(size_) {}

  /// Follows the trunk back to `length` tokens. Returns how many the trunk may keep, which is one fewer if the hidden
  /// state of the last is gone.
  int rewind(int length) {
    count_ = length < settled_ && length > 0 ? 0 : greater(length - settled_, 0) + 1;
    settled_ = lesser(settled_, length);
    if (length == 0) std::fill_n(waiting_.begin(), size_, 0);
    return settled_ + count_ - 1;
  }

  /// Where the trunk is to put the hidden states of the text's next tokens, of which there may be a batch.
  std::span<float> room_for(int tokens, std::span<const token> text) {
    if ((count_ + tokens) * size_ > waiting_.size()) catch_up(text, 0);
    return std::span(waiting_).subspan(count_ * size_, tokens * size_);
  }

  /// Once the trunk has done so.
  void keep(int tokens) { count_ += tokens; }

  /// Appends drafts to a text of which the trunk lacks only the last token. Each takes the random number that the
  /// trunk's pick for its place will take, so the two agree wherever their distributions do.
  void append(std::vector<token>& text, int count, std::uint64_t picks_so_far) {
    sampler_.seek(picks_so_far);
    text.push_back(catch_up(text, 1));
    for (int i = 1; i < count; ++i) text.push_back(run(std::span(text).last(1), own_state_, 1));
  }

 private:
  static sampling_options for_drafts(sampling_options sampling, bool on_host) {
    constexpr int top_k = 10;
    sampling.top_k = sampling.top_k == 0 ? top_k : lesser(sampling.top_k, top_k);
    sampling.on_host = on_host;
    if (std::exchange(sampling.choose, nullptr)) sampling.temperature = 0;  // It must see only the trunk's picks.
    return sampling;
  }

  /// Replaces the last drafts by what the trunk made of them.
  token catch_up(std::span<const token> text, int outputs) {
    sequence_.truncate(settled_);
    const token next = run(text.subspan(settled_, count_), std::span(waiting_).first(count_ * size_), outputs);
    settled_ += std::exchange(count_, 0);
    return next;
  }

  token run(std::span<const token> tokens, std::span<const float> states, int outputs) {
    const input only{.target = &sequence_,
                     .tokens = tokens,
                     .outputs = outputs,
                     .sampler = &sampler_,
                     .fed = states,
                     .hidden = own_state_};
    token next = no_token;
    head_.sample({&only, 1}, [&next](int /*input*/, int /*index*/, token id) { return next = id, true; });
    return next;
  }

  model head_;
  sequence sequence_;
  sampler sampler_;
  std::size_t size_;
  std::vector<float> waiting_;    ///< `count_` states, for the positions from `settled_` on. Position 0 has zeros.
  std::vector<float> own_state_;  ///< The head's last.
  int settled_ = 0;               ///< The head's positions that were made from the trunk's states.
  int count_ = 1;
};

}  // namespace tgraph::detail
