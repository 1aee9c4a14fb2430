#pragma once

#include <tgraph/error.hpp>
#include <tgraph/runtime/engine.hpp>
#include <tgraph/runtime/scheduler.hpp>

#include <functional>
#include <memory>
#include <span>
#include <utility>

namespace tgraph {

/// Receives the logits that follow the token at `index` in its sequence. They are valid only during the call.
using logits_callback = std::function<void(int index, std::span<const float> logits)>;

/// A run of tokens with its cache. It keeps its model alive, and frees its place there when destroyed.
class sequence {
 public:
  sequence(sequence&&) noexcept = default;
  sequence& operator=(sequence other) noexcept {
    std::swap(scheduler_, other.scheduler_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~sequence() {
    if (scheduler_) scheduler_->sequences().close(slot_);
  }

  /// Appends tokens and returns the logits after the last, valid until the model's next step.
  /// If it throws, the sequence is as it was.
  std::span<const float> feed(std::span<const token> tokens) {
    std::span<const float> last;
    feed_alone({slot_, tokens},
               [&last](int /*input*/, int /*index*/, std::span<const float> logits) { last = logits; });
    return last;
  }
  std::span<const float> feed(token next) { return feed({&next, 1}); }

  /// Appends tokens and passes on the logits after each one, in order.
  void feed(std::span<const token> tokens, const logits_callback& each) {
    feed_alone({.slot = slot_, .tokens = tokens, .outputs = static_cast<int>(tokens.size())},
               [&each](int /*input*/, int index, std::span<const float> logits) { each(index, logits); });
  }

  /// Keeps only the first `length` tokens. If that goes back further than a sliding window or `options::snapshots`
  /// allows, the next feed computes them again.
  void truncate(int length) {
    scheduler_->check_not_feeding();
    scheduler_->sequences().truncate(slot_, length);
  }

  /// Another sequence with the same tokens and a copy of the cache.
  sequence fork() const {
    scheduler_->check_not_feeding();
    sequence copy(scheduler_);
    scheduler_->sequences().copy(slot_, copy.slot_);
    return copy;
  }

  /// The model's plan with the time of each stage, for a step of `tokens` more. The sequence is left as it was.
  plan_report profile(int tokens = 1) { return scheduler_->profile(slot_, tokens); }

  std::span<const token> tokens() const { return scheduler_->sequences().tokens(slot_); }
  int size() const { return static_cast<int>(tokens().size()); }

 private:
  friend class model;
  explicit sequence(std::shared_ptr<detail::scheduler> scheduler)
      : scheduler_(std::move(scheduler)), slot_(scheduler_->sequences().open()) {}

  void feed_alone(const detail::request& only, const detail::scheduler::callback& each) {
    detail::feed_alone(*scheduler_, only, each);
  }

  std::shared_ptr<detail::scheduler> scheduler_;
  int slot_;
};

/// What to append to one sequence.
struct input {
  sequence* target;
  std::span<const token> tokens{};
  int outputs = 1;                        ///< Logits are computed for this many of the last tokens, and no others.
  std::span<const float> embeddings{};    ///< In place of tokens: `model_info::embedding_size` values for each, used as
                                          ///< the table's rows would be.
  std::span<const position> positions{};  ///< One for each token, or none to follow the furthest so far.
};

/// Like `logits_callback`, and also told which input they belong to.
using batch_callback = std::function<void(int input, int index, std::span<const float> logits)>;

/// A model that is loaded on a device. It and its sequences serve one thread at a time.
class model {
 public:
  explicit model(std::unique_ptr<detail::engine> engine)
      : scheduler_(std::make_shared<detail::scheduler>(std::move(engine))) {}

  /// An empty sequence. At most `options::sequences` may be alive at once.
  sequence start() { return sequence(scheduler_); }

  /// Appends to several sequences in as few steps as possible. Prompts and single tokens can be mixed.
  /// `keep_going` is asked before each step. If it says no the result is false, and each sequence keeps the tokens that
  /// were done. If anything throws, the sequences are as they were.
  bool feed(std::span<const input> inputs, const batch_callback& each, const std::function<bool()>& keep_going = {}) {
    scheduler_->start_feed();
    for (const input& one : inputs) {
      require(one.target != nullptr && one.target->scheduler_ == scheduler_,
              "an input's target is not a sequence of this model");
      scheduler_->add({one.target->slot_, one.tokens, one.embeddings, one.positions, one.outputs});
    }
    return scheduler_->feed(each, keep_going);
  }

  const model_info& info() const { return plan().model; }
  const plan_report& plan() const { return scheduler_->back_end().report; }
  step_counts counts() const { return scheduler_->back_end().counts; }

 private:
  std::shared_ptr<detail::scheduler> scheduler_;
};

}  // namespace tgraph
