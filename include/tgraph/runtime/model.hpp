#pragma once

#include <tgraph/error.hpp>
#include <tgraph/runtime/engine.hpp>
#include <tgraph/runtime/scheduler.hpp>

#include <functional>
#include <memory>
#include <span>
#include <utility>

namespace tgraph {

/// Receives the logits that follow the token at `position`. They are valid only during the call.
using logits_callback = std::function<void(int position, std::span<const float> logits)>;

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
    if (scheduler_) scheduler_->close(slot_);
  }

  /// Appends tokens and returns the logits after the last, valid until the model's next step.
  /// If it throws, the sequence is as it was.
  std::span<const float> feed(std::span<const token> tokens) { return scheduler_->feed(slot_, tokens, nullptr); }
  std::span<const float> feed(token next) { return feed({&next, 1}); }

  /// Appends tokens and passes on the logits after each one, in order.
  void feed(std::span<const token> tokens, const logits_callback& each) { scheduler_->feed(slot_, tokens, &each); }

  /// Keeps only the first `length` tokens.
  void truncate(int length) { scheduler_->truncate(slot_, length); }

  /// The model's plan with the time of each stage, for one more token. The sequence is left as it was.
  plan_report profile() { return scheduler_->profile(slot_); }

  std::span<const token> tokens() const { return scheduler_->tokens(slot_); }
  int size() const { return static_cast<int>(tokens().size()); }

 private:
  friend class model;
  explicit sequence(std::shared_ptr<detail::scheduler> scheduler)
      : scheduler_(std::move(scheduler)), slot_(scheduler_->open()) {}

  std::shared_ptr<detail::scheduler> scheduler_;
  int slot_;
};

/// A model that is loaded on a device. It and its sequences serve one thread at a time.
class model {
 public:
  explicit model(std::unique_ptr<detail::engine> engine)
      : scheduler_(std::make_shared<detail::scheduler>(std::move(engine))) {}

  /// An empty sequence. At most `options::sequences` may be alive at once.
  sequence start() { return sequence(scheduler_); }

  const model_info& info() const { return plan().model; }
  const plan_report& plan() const { return scheduler_->back_end().report; }
  step_counts counts() const { return scheduler_->back_end().counts; }

 private:
  std::shared_ptr<detail::scheduler> scheduler_;
};

}  // namespace tgraph
