#pragma once

#include <tgraph/cache/prefix_search.hpp>
#include <tgraph/runtime/feeder.hpp>
#include <tgraph/runtime/requests/active_request.hpp>

#include <cstddef>
#include <new>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Drafts with a multi-token-prediction head, for all requests in the same steps. Drafts are only guesses, so a hidden
/// state that is gone is replaced by zeros, and a request for which the head has no room goes without.
class head_drafts {
 public:
  head_drafts(feeder& head, const model_info& trunk)
      : head_(&head), table_(&head.sequences()), size_(trunk.hidden_size), snapshots_(trunk.snapshots) {
    inputs_.reserve(trunk.sequences);
  }

  /// What the head has cached of a text.
  prefix_match find(const active_request& job, int most) const {
    return job.given.options.shares_cache ? find_prefix(*table_, job.text(), most, {}) : prefix_match{};
  }

  /// For a request whose trunk has cached so many tokens.
  void open(active_request& job, int cached) {
    if (!table_->can_open() || job.left == 0) return;
    head_sequence& own = job.head.emplace(head_sequence{sampler(for_drafts(job.given.options))});
    own.own_state.resize(size_);
    own.waiting.reserve((most_waiting + 2 * snapshots_) * size_);
    const prefix_match found = find(job, cached + 1);
    own.slot = open_from(*table_, found);
    own.settled = found.length;
    while (job.head && own.settled + most_waiting <= cached) {
      own.waiting.resize(most_waiting * size_);
      catch_up_alone(job);
    }
    if (job.head) own.waiting.resize((cached + 1 - own.settled) * size_);
  }

  void close(active_request& job, int cached, bool keeps) noexcept {
    if (!job.head) return;
    try {
      rewind(*job.head, lesser(cached + 1, job.length()));
      if (keeps) catch_up_alone(job);
    } catch (...) {
      keeps = false;
    }
    if (job.head && job.head->slot != none) keeps ? table_->keep(job.head->slot) : table_->close(job.head->slot);
    job.head.reset();
  }

  /// Takes the trunk's hidden states of the tokens from `first` on.
  void follow(active_request& job, int first, std::span<const float> states) const {
    if (!job.head) return;
    rewind(*job.head, first + 1);
    job.head->waiting.insert(job.head->waiting.end(), states.begin(), states.end());
  }

  /// Appends `drafts` tokens to each request's text, of which the trunk lacks only the last. Each takes the random
  /// number that the trunk's pick for its place will take, so the two agree wherever their distributions do.
  void append(request_list& jobs, const sequence_table& trunk) {
    start_feed();
    for (active_request& job : jobs) {
      if (!job.head) continue;
      rewind(*job.head, trunk.cached(job.slot) + 1);
      job.head->picker.seek(job.given.first_pick + job.length() - job.answer.prompt_tokens);
      if (job.head->waiting.empty()) job.drafts = 0;  // Its prefix was reused up to here.
      if (job.drafts > 0 || waiting(*job.head) > most_waiting) add_waiting(job, job.drafts > 0 ? 1 : 0);
    }
    run();
    for (int made = 1; !inputs_.empty(); ++made) {
      start_feed();
      for (active_request& job : jobs)
        if (job.head && made < job.drafts) add(job, std::span(job.text()).last(1), job.head->own_state, 1);
      run();
    }
  }

 private:
  static constexpr int most_waiting = 64;

  static sampling_options for_drafts(const generation_options& options) {
    constexpr int top_k = 10;
    const sampling_options& own = options.sampling;
    return {.temperature = own.choose ? 0 : own.temperature,
            .top_k = own.top_k == 0 ? top_k : lesser(own.top_k, top_k),
            .top_p = own.top_p,
            .min_p = own.min_p,
            .seed = own.seed,
            .vocabulary = own.vocabulary,
            .on_host = options.drafts_on_host};
  }

  int waiting(const head_sequence& own) const { return static_cast<int>(own.waiting.size() / size_); }

  /// Forgets the positions from `end` on.
  void rewind(head_sequence& own, int end) const {
    own.settled = lesser(own.settled, end);
    own.waiting.resize(lesser(waiting(own), end - own.settled) * size_);
    if (own.slot != none) table_->shorten(own.slot, own.settled);
  }

  void start_feed() {
    head_->start_feed();
    inputs_.clear();
  }

  void add(active_request& job, std::span<const token> tokens, std::span<const float> states, int outputs) {
    head_sequence& own = *job.head;
    head_->add({.slot = own.slot,
                .tokens = tokens,
                .outputs = outputs,
                .sampler = &own.picker,
                .fed = states,
                .hidden = own.own_state});
    inputs_.push_back(&job);
  }

  /// Replaces the last drafts by what the trunk made of them.
  void add_waiting(active_request& job, int outputs) {
    head_sequence& own = *job.head;
    add(job, std::span(job.text()).subspan(own.settled, waiting(own)), own.waiting, outputs);
  }

  void catch_up_alone(active_request& job) {
    start_feed();
    if (!job.head->waiting.empty()) add_waiting(job, 0);
    run();
  }

  void run() try {
    head_->sample([this](int input, int /*index*/, token id) { return inputs_[input]->text().push_back(id), true; });
    for (active_request* job : inputs_) {
      job->head->settled += waiting(*job->head);
      job->head->waiting.clear();
    }
  } catch (const error& failure) {
    if (failure.kind() == error_kind::device_failure) throw;
    go_without();
  } catch (const std::bad_alloc&) {
    go_without();
  }

  void go_without() noexcept {
    for (active_request* job : inputs_) {
      table_->close(job->head->slot);
      job->head.reset();
    }
  }

  feeder* head_;
  sequence_table* table_;
  std::size_t size_;
  int snapshots_;
  std::vector<active_request*> inputs_;
};

}  // namespace tgraph::detail
