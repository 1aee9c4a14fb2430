#pragma once

#include <tgraph/cache/prefix_search.hpp>
#include <tgraph/runtime/feeder.hpp>
#include <tgraph/runtime/requests/active_request.hpp>

#include <new>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Keeps the requests' sequences in the model that drafts in step with the trunk's. Drafts are only guesses, so a state
/// that is gone is replaced by zeros, and a request for which the drafter has no room goes without.
class drafter_cache {
 public:
  drafter_cache(feeder& drafter, backend& trunk)
      : drafter_(&drafter),
        trunk_(&trunk),
        table_(&drafter.sequences()),
        info_(drafter.back_end().report.model),
        size_(info_.fed_size) {
    inputs_.reserve(trunk.report.model.sequences);
  }

  /// Whether the trunk must compute its last cached token again, for the state that a head's next position takes.
  bool lacks_state(const active_request& job, int cached) const {
    return lead() > 0 && size_ > 0 && find(job, cached + 1).length == cached;
  }

  /// For a request whose trunk has cached so many tokens.
  void open(active_request& job, int cached) {
    if (!table_->can_open() || job.left == 0) return;
    drafter_sequence& own = job.drafter.emplace(drafter_sequence{sampler(for_drafts(job.given.options))});
    own.own_state.resize(info_.hidden_size);
    own.states.reserve((most_waiting + 2 * trunk_->report.model.snapshots) * size_);
    const prefix_match found = find(job, cached + (size_ > 0 ? lead() : 0));
    own.slot = open_from(*table_, found);
    own.settled = found.length;
    while (job.drafter && size_ > 0 && own.settled + most_waiting < cached + lead()) {
      wait_for(own, most_waiting);
      catch_up_alone(job);
    }
    if (job.drafter) wait_for(own, cached + lead() - own.settled);
  }

  void close(active_request& job, int cached, bool keeps) noexcept {
    if (!job.drafter) return;
    try {
      rewind(job, cached);
      if (keeps) catch_up_alone(job);
    } catch (...) {
      keeps = false;
    }
    if (job.drafter && job.drafter->slot != none)
      keeps ? table_->keep(job.drafter->slot) : table_->close(job.drafter->slot);
    job.drafter.reset();
  }

  /// Notes that the trunk has computed the request's tokens from `first` on, as the rows of its step from `row` on.
  void follow(active_request& job, int first, int row) const {
    if (!job.drafter) return;
    drafter_sequence& own = *job.drafter;
    rewind(job, first);
    const std::span states = (has_blocks() ? trunk_->taps : trunk_->hidden).subspan(row * size_, job.rows * size_);
    has_blocks() ? static_cast<void>(own.fresh = states) : keep(own, states, job.rows);
  }

  /// Comes once the step's drafts are checked. Taps are large, so where they will soon be needed, or are many, they go
  /// straight from the trunk to the drafter.
  void settle(request_list& jobs, const sequence_table& trunk) {
    if (!has_blocks()) return;
    start_feed();
    for (active_request& job : jobs) {
      if (!job.drafter) continue;
      drafter_sequence& own = *job.drafter;
      const int kept = lesser(static_cast<int>(own.fresh.size() / size_),
                              lesser(trunk.cached(job.slot), job.length()) - own.settled - own.waiting);
      if (kept <= 0) continue;
      const std::span fresh = std::exchange(own.fresh, {}).first(kept * size_);
      if (own.waiting > 0 || (job.drafts == 0 && kept <= most_decode_tokens)) {
        keep(own, fresh, kept);
      } else {
        add(job, std::span(job.text()).subspan(own.settled, own.waiting = kept), fresh, 0);
      }
    }
    run();
  }

 protected:
  static constexpr int most_waiting = 64;

  bool has_blocks() const { return info_.block_size > 0; }

  /// How many positions it can be ahead of the trunk's cache.
  int lead() const { return has_blocks() ? 0 : 1; }

  /// Forgets what does not follow from the trunk's first `cached` tokens.
  void rewind(active_request& job, int cached) const {
    drafter_sequence& own = *job.drafter;
    const int end = lesser(cached + lead(), job.length());
    own.settled = lesser(own.settled, end);
    own.fresh = {};
    wait_for(own, lesser(own.waiting, end - own.settled));
    if (own.slot == none) return;
    table_->shorten(own.slot, own.settled);
    if (table_->length(own.slot) < own.settled)
      wait_for(own, std::exchange(own.settled, 0) + own.waiting);  // Its cache is lost.
  }

  void start_feed() {
    drafter_->start_feed();
    inputs_.clear();
  }

  void add(active_request& job, std::span<const token> tokens, std::span<const float> states, int outputs) {
    drafter_sequence& own = *job.drafter;
    inputs_.push_back(&job);
    is_spoilt_ = is_spoilt_ || !attempt([&] {
                   drafter_->add({.slot = own.slot,
                                  .tokens = tokens,
                                  .outputs = outputs,
                                  .sampler = &own.picker,
                                  .fed = states,
                                  .hidden = own.own_state});
                 });
  }

  /// Replaces the last drafts by what the trunk made of them.
  void add_waiting(active_request& job, int outputs) {
    const drafter_sequence& own = *job.drafter;
    add(job, std::span(job.text()).subspan(own.settled, own.waiting), own.states, outputs);
  }

  /// Appends each pick to its request's text, if it is for a place that the request wants drafted.
  void run() {
    const auto take = [this](int input, int index, token id) {
      active_request& job = *inputs_[input];
      const int place = index - job.drafter->settled;
      if (!has_blocks() || place > 0) job.text().push_back(id);
      return !has_blocks() || place < job.drafts;
    };
    finish_feed([&] { drafter_->sample(take); });
  }

  /// Keeps the logits of each block.
  void run_for_logits() {
    const auto take = [this](int input, int index, std::span<const float> logits) {
      drafter_sequence& own = *inputs_[input]->drafter;
      own.block_logits.resize(info_.block_size * logits.size());
      std::ranges::copy(logits, &own.block_logits[(index - own.settled) * logits.size()]);
    };
    finish_feed([&] { drafter_->feed(take); });
  }

  bool has_inputs() const { return !inputs_.empty(); }
  const model_info& info() const { return info_; }

 private:
  void finish_feed(std::invocable auto run_steps) {
    const bool has_run = !std::exchange(is_spoilt_, false) && attempt(run_steps);
    for (active_request* job : inputs_) {
      drafter_sequence& own = *job->drafter;
      own.settled += own.waiting;
      wait_for(own, 0);
      if (has_run) continue;
      table_->close(own.slot);
      job->drafter.reset();
    }
  }

  static bool attempt(std::invocable auto action) try {
    action();
    return true;
  } catch (const error& failure) {
    if (failure.kind() == error_kind::device_failure) throw;
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }

  sampling_options for_drafts(const generation_options& options) const {
    constexpr int top_k = 10;
    const sampling_options& own = options.sampling;
    const int known = lesser(info_.vocabulary, trunk_->token_limit);
    return {.temperature = own.choose ? 0 : own.temperature,
            .top_k = own.top_k == 0 ? top_k : lesser(own.top_k, top_k),
            .top_p = own.top_p,
            .min_p = own.min_p,
            .seed = own.seed,
            .vocabulary = own.vocabulary == 0 ? known : lesser(own.vocabulary, known),
            .on_host = options.drafts_on_host};
  }

  prefix_match find(const active_request& job, int most) const {
    return job.given.options.shares_cache ? find_prefix(*table_, job.text(), most, {}) : prefix_match{};
  }

  void wait_for(drafter_sequence& own, int count) const {
    own.states.resize(count * size_);
    own.waiting = count;
  }

  void keep(drafter_sequence& own, std::span<const float> states, int count) const {
    wait_for(own, own.waiting + count);
    if (size_ > 0) trunk_->read_result(states, &own.states[own.states.size() - states.size()]);
  }

  void catch_up_alone(active_request& job) {
    start_feed();
    if (job.drafter->waiting > 0) add_waiting(job, 0);
    run();
  }

  feeder* drafter_;
  backend* trunk_;
  sequence_table* table_;
  const model_info& info_;
  std::size_t size_;  ///< Of a state. A plain model takes none.
  std::vector<active_request*> inputs_;
  bool is_spoilt_ = false;
};

}  // namespace tgraph::detail
