#pragma once

#include <tgraph/ops/recurrent.hpp>
#include <tgraph/runtime/requests/drafter_cache.hpp>

#include <utility>
#include <vector>

namespace tgraph::detail {

/// Drafts with a prediction head, a smaller model or a drafter of blocks, for all requests in the same steps.
class model_drafts : public drafter_cache {
 public:
  model_drafts(feeder& drafter, feeder* markov_head, backend& trunk)
      : drafter_cache(drafter, trunk), markov_head_(markov_head) {}

  /// In a step, for each request.
  int most() const { return has_blocks() ? info().block_size - dropped_picks() : most_snapshots; }

  /// Appends `drafts` tokens to each request's text, of which the trunk lacks only the last. Each takes the random
  /// number that the trunk's pick for its place will take, so the two agree wherever their distributions do.
  void append(request_list& jobs, const sequence_table& trunk) {
    start_feed();
    for (active_request& job : jobs) {
      if (!job.drafter) continue;
      rewind(job, trunk.cached(job.slot));
      drafter_sequence& own = *job.drafter;
      own.picker.seek(job.given.first_pick + job.length() - job.answer.prompt_tokens - dropped_picks());
      if (has_blocks() ? job.length() - 1 + info().block_size > info().context : own.waiting == 0) job.drafts = 0;
      if (own.waiting > (job.drafts > 0 ? 0 : most_waiting)) add_waiting(job, job.drafts > 0 ? lead() : 0);
    }
    run();
    has_blocks() ? append_blocks(jobs) : append_one_by_one(jobs);
  }

 private:
  /// Without a Markov head, a block's first row is for the newest token's own place.
  int dropped_picks() const { return has_blocks() && markov_head_ == nullptr ? 1 : 0; }

  void append_one_by_one(request_list& jobs) {
    for (int made = 1; has_inputs(); ++made) {
      start_feed();
      for (active_request& job : jobs)
        if (job.drafter && made < job.drafts) add(job, std::span(job.text()).last(1), job.drafter->own_state, 1);
      run();
    }
  }

  void append_blocks(request_list& jobs) {
    start_feed();
    for (active_request& job : jobs) {
      if (!job.drafter || job.drafts == 0) continue;
      std::vector<token>& block = job.drafter->block;
      block.assign(info().block_size, info().mask_token);
      block[0] = job.text().back();
      add(job, block, {}, info().block_size);
    }
    if (markov_head_ == nullptr) return run();
    run_for_logits();
    for (int place = 0; place < info().block_size; ++place) pick_with_markov_head(jobs, place);
  }

  /// The head keeps nothing, so its sequences last for one step.
  void pick_with_markov_head(request_list& jobs, int place) {
    sequence_table& table = markov_head_->sequences();
    const std::size_t size = info().vocabulary;
    close_markov_sequences();  // Of a step that threw.
    markov_head_->start_feed();
    for (active_request& job : jobs) {
      if (!job.drafter || place >= job.drafts) continue;
      markov_head_->add({.slot = picking_.emplace_back(&job, table.open()).second,
                         .tokens = std::span(job.text()).last(1),
                         .sampler = &job.drafter->picker,
                         .fed = std::span(job.drafter->block_logits).subspan(place * size, size)});
    }
    markov_head_->sample([this](int input, int /*index*/, token id) {
      picking_[input].first->text().push_back(id);
      return true;
    });
    close_markov_sequences();
  }

  void close_markov_sequences() {
    for (const auto& [job, slot] : picking_) markov_head_->sequences().close(slot);
    picking_.clear();
  }

  feeder* markov_head_;
  std::vector<std::pair<active_request*, int>> picking_;  ///< With their slots in the Markov head.
};

}  // namespace tgraph::detail
