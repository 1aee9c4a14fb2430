#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/error.hpp>
#include <tgraph/cache/saved_sequence.hpp>
#include <tgraph/runtime/drafter_checks.hpp>
#include <tgraph/runtime/feeder.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <cstdint>

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace tgraph {

namespace detail {
struct model_access;
}

/// Receives the logits that follow the token at `index` in its sequence. They are valid only during the call.
using logits_callback = std::function<void(int index, std::span<const float> logits)>;

/// A run of tokens with its cache. It keeps its model alive, and frees its place there when destroyed.
class sequence {
 public:
  sequence(sequence&&) noexcept = default;
  sequence& operator=(sequence other) noexcept {
    std::swap(feeder_, other.feeder_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~sequence() {
    if (feeder_) feeder_->sequences().close(slot_);
  }

  /// Appends tokens and returns the logits after the last, valid until the model's next step.
  /// If it throws, the sequence is as it was.
  std::span<const float> feed(std::span<const token> tokens) {
    std::span<const float> last;
    feed_alone({slot_, tokens},
               [&last](int /*input*/, int /*index*/, std::span<const float> logits) { last = logits; });
    return last;
  }
  std::span<const float> feed(std::initializer_list<token> tokens) { return feed({tokens.begin(), tokens.size()}); }
  std::span<const float> feed(token next) { return feed({&next, 1}); }

  /// Appends tokens and passes on the logits after each one, in order.
  void feed(std::span<const token> tokens, const logits_callback& each) {
    feed_alone({.slot = slot_, .tokens = tokens, .outputs = static_cast<int>(tokens.size())},
               [&each](int /*input*/, int index, std::span<const float> logits) { each(index, logits); });
  }

  /// Appends tokens and returns the one that `picker` chooses to follow them, which is not appended. On a GPU the
  /// logits stay there.
  token sample(std::span<const token> tokens, sampler& picker) {
    token chosen = no_token;
    feeder_->start_feed();
    feeder_->add({.slot = slot_, .tokens = tokens, .sampler = &picker});
    feeder_->sample([&chosen](int /*input*/, int /*index*/, token id) { return chosen = id, true; });
    return chosen;
  }
  token sample(token next, sampler& picker) { return sample({&next, 1}, picker); }

  /// Keeps only the first `length` tokens. If that goes back further than a sliding window or `options::snapshots`
  /// allows, the next feed computes them again.
  void truncate(int length) {
    feeder_->claim();
    feeder_->sequences().truncate(slot_, length);
  }

  /// Another sequence with the same tokens. The two share the pages of the cache that neither changes.
  sequence fork() const {
    feeder_->claim();
    return {feeder_, feeder_->sequences().fork(slot_, size())};
  }

  /// Its tokens and its cache, for `model::restore`. <tgraph/io/sequence_file.hpp> puts them into a file.
  std::vector<std::uint8_t> save() const {
    feeder_->claim();
    return detail::save_sequence(feeder_->back_end(), feeder_->sequences(), slot_);
  }

  /// The model's plan with the time of each stage, for a step of `tokens` more. The sequence is left as it was.
  plan_report profile(int tokens = 1) { return feeder_->profile(slot_, tokens); }

  std::span<const token> tokens() const { return feeder_->sequences().tokens(slot_); }
  int size() const { return static_cast<int>(tokens().size()); }

 private:
  friend class model;
  sequence(std::shared_ptr<detail::feeder> owner, int slot) : feeder_(std::move(owner)), slot_(slot) {}

  void feed_alone(const detail::slot_input& only, const detail::feeder::callback& each) {
    feeder_->start_feed();
    feeder_->add(only);
    feeder_->feed(each);
  }

  std::shared_ptr<detail::feeder> feeder_;
  int slot_;
};

/// What to append to one sequence.
struct input {
  sequence* target;
  std::span<const token> tokens{};
  int outputs = 1;                        ///< Logits are computed for this many of the last tokens, and no others.
  std::span<const float> embeddings{};    ///< In place of tokens: `model_info::embedding_size` values for each, used as
                                          ///< the table's rows would be. They may be in the GPU's memory.
  std::span<const position> positions{};  ///< One for each token, or none to follow the furthest so far.
  tgraph::sampler* sampler = nullptr;     ///< For `model::sample`. Inputs may share one.
  std::span<const float> fed{};           ///< `model_info::fed_size` values for each token.
  std::span<float> hidden{};              ///< Gets the hidden states of as many of the last tokens as it has room for.
  std::span<float> taps{};                ///< Likewise for the values of a `tapped` architecture's taps.
};

/// Like `logits_callback`, and also told which input they belong to.
using batch_callback = std::function<void(int input, int index, std::span<const float> logits)>;

/// Receives the token that was picked to follow the one at `index`. If it returns false, the input's later outputs are
/// not sampled, though their tokens are still appended.
using pick_callback = std::function<bool(int input, int index, token picked)>;

/// A model that is loaded on a device. Copies are the same model. It and its sequences serve one thread at a time.
class model {
 public:
  explicit model(std::unique_ptr<detail::backend> backend)
      : feeder_(std::make_shared<detail::feeder>(std::move(backend))) {}

  /// An empty sequence. At most `options::sequences` may be alive at once. It has a scale for each LoRA adapter, or
  /// without any those of `model_info::adapter_scales`.
  sequence start(std::span<const float> adapter_scales = {}) {
    return {feeder_, feeder_->sequences().open(adapter_scales)};
  }

  /// A sequence from what `sequence::save` gave, on any device. It refuses another model's, and damaged bytes.
  /// If it had other scales, the next feed computes it again.
  sequence restore(std::span<const std::uint8_t> saved, std::span<const float> adapter_scales = {}) {
    feeder_->claim();
    sequence restored = start(adapter_scales);
    detail::restore_sequence(feeder_->back_end(), feeder_->sequences(), restored.slot_, saved);
    return restored;
  }

  /// Appends to several sequences in as few steps as possible. Prompts and single tokens can be mixed.
  /// `keep_going` is asked before each step. If it says no the result is false, and each sequence keeps the tokens that
  /// were done. If anything throws, the sequences are as they were.
  bool feed(std::span<const input> inputs, const batch_callback& each, const std::function<bool()>& keep_going = {}) {
    start_feed(inputs);
    return feeder_->feed(each, keep_going);
  }
  bool feed(const input& only, const batch_callback& each = {}, const std::function<bool()>& keep_going = {}) {
    return feed({&only, 1}, each, keep_going);
  }

  /// Like `feed`, but on a GPU the logits stay in its memory. Work on the model's stream can read them until its next
  /// step.
  void feed_on_device(std::span<const input> inputs, const batch_callback& each) {
    start_feed(inputs);
    feeder_->feed_on_device(each);
  }
  void feed_on_device(const input& only, const batch_callback& each) { feed_on_device({&only, 1}, each); }

  /// Like `feed`, but each input's sampler turns its logits into tokens, on the device where it can.
  void sample(std::span<const input> inputs, const pick_callback& each) {
    start_feed(inputs);
    feeder_->sample(each);
  }
  void sample(const input& only, const pick_callback& each) { sample({&only, 1}, each); }

  /// The model that drafts, or null. A prediction head is fed each token with the hidden state of the token before, and
  /// a drafter of blocks with the token's own taps. If that has a drafter in turn, it is a Markov head: fed a token and
  /// the row of the block's logits at its place, it gives the next token's logits.
  model* drafter() { return drafter_.get(); }
  const model* drafter() const { return drafter_.get(); }

  /// For an architecture of your own: `tgraph::load` does this for the stock ones. Its memory joins this model's
  /// report.
  void set_drafter(model head) {
    require(drafter_ == nullptr, "the model already has a drafter");
    detail::check_drafter(info(), head.info());
    feeder_->back_end().report.memory += head.plan().memory;
    drafter_ = std::make_shared<model>(std::move(head));
  }

  const model_info& info() const { return plan().model; }
  const plan_report& plan() const { return feeder_->back_end().report; }
  step_counts counts() const { return feeder_->back_end().counts; }

 private:
  friend struct detail::model_access;

  void start_feed(std::span<const input> inputs) {
    feeder_->start_feed();
    for (const input& one : inputs) {
      require(one.target != nullptr && one.target->feeder_ == feeder_,
              "an input's target is not a sequence of this model");
      feeder_->add({one.target->slot_, one.tokens, one.embeddings, one.positions, one.outputs, one.sampler, one.fed,
                    one.hidden, one.taps});
    }
  }

  std::shared_ptr<detail::feeder> feeder_;
  std::shared_ptr<model> drafter_;
};

struct detail::model_access {
  static backend& back_end(const model& loaded) { return loaded.feeder_->back_end(); }
  static feeder& feeder_of(const model& loaded) { return *loaded.feeder_; }
};

}  // namespace tgraph
