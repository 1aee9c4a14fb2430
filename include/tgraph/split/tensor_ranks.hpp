#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/split/rank_group.hpp>

#include <cstring>

namespace tgraph::detail {

/// Ranks that run every step together, each on its slices. All end with the same results, and the first hands them out.
class tensor_ranks final : public rank_group {
 public:
  tensor_ranks(std::vector<std::unique_ptr<backend>> ranks, std::vector<communicator*> links, plan_report plan)
      : rank_group(std::move(ranks), std::move(plan)), links_(std::move(links)) {
    hidden = ranks_[0]->hidden;
    taps = ranks_[0]->taps;
  }

  std::span<const float> run(const step& step) override {
    std::span<const float> logits;
    follow(step, [&] { logits = ranks_[0]->run(step); });
    return logits;
  }

  void sample(const step& step, std::span<const sample_plan> samples, std::span<outcome> outcomes) override {
    if (step.finish_masks) step.finish_masks();  // On the caller's thread.
    follow(step, [&] { ranks_[0]->sample({step.rows, step.outputs}, samples, outcomes); });
  }

  /// Other shares may give slices of the same sizes.
  void transfer(cache_transfer& pass) override {
    for (const communicator* link : links_) pass.shapes.add(link->rank).add(link->size);
    rank_group::transfer(pass);
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    std::vector<std::vector<stage_report>> others(ranks_.size(), {stages.begin(), stages.end()});
    on_every_rank([&](int rank) { ranks_[rank]->time_stages(step, rank == 0 ? stages : others[rank]); });
  }

 private:
  void follow(const step& step, std::invocable auto lead) {
    on_every_rank([&](int rank) {
      if (rank == 0) return lead();
      backend& own = *ranks_[rank];
      for (const step_row& row : step.rows)
        if (row.token < 0) own.embedding_rows[~row.token] = embedding_rows[~row.token];
      std::copy_n(fed.begin(), step.rows.size() * fed_row(0).size(), own.fed.begin());
      own.start(step);
      own.finish();
    });
  }

  void abandon(int rank) noexcept override { links_[rank]->abandon(); }

  void recover() noexcept override {
    for (communicator* link : links_) link->recover();
  }

  std::vector<communicator*> links_;  ///< The ranks own them.
};

}  // namespace tgraph::detail
