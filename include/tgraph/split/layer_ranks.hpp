#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/split/rank_group.hpp>
#include <tgraph/split/rendezvous.hpp>

#include <cstring>

namespace tgraph::detail {

/// Ranks that have whole layers. A long step goes through them in chunks, so that all work at once. Each passes its
/// results on through host memory.
class layer_ranks final : public rank_group {
 public:
  static constexpr int chunk_tokens = 512;

  layer_ranks(std::vector<std::unique_ptr<backend>> ranks, plan_report plan)
      : rank_group(std::move(ranks), std::move(plan)),
        rows_(report.model.batch),
        outputs_(report.model.logit_rows),
        done_(ranks_.size()) {
    for (const auto& rank : ranks_) results_.emplace_back(rank->hidden.size());
    hidden = results_.back();
  }

  std::span<const float> run(const step& step) override {
    std::span<const float> logits;
    pass_along(step, [&](const detail::step& last) { logits = ranks_.back()->run(last); });
    return logits;
  }

  void sample(const step& step, std::span<const sample_plan> samples, std::span<outcome> outcomes) override {
    if (step.finish_masks) step.finish_masks();
    pass_along(step, [&](const detail::step& last) { ranks_.back()->sample(last, samples, outcomes); });
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    for (const auto& rank : ranks_)
      rank->time_stages({step.rows, step.outputs.first(rank == ranks_.back() ? step.outputs.size() : 0)}, stages);
  }

 private:
  /// The last chunk has all the outputs.
  void pass_along(const step& step, std::invocable<const detail::step&> auto finish) {
    const int tokens = static_cast<int>(step.rows.size());
    const int chunks =
        ranks_.size() == 1 ? 1 : 1 + (step.outputs.empty() ? tokens - 1 : step.outputs[0]) / chunk_tokens;
    const auto start_of = [&](int chunk) { return chunk == chunks ? tokens : chunk * chunk_tokens; };
    for (int i = 0; i < tokens; ++i) {
      const int chunk = lesser(i / chunk_tokens, chunks - 1);
      step_row& row = rows_[i] = step.rows[i];
      row.earlier = lesser(row.earlier, i - start_of(chunk));
      row.later = lesser(row.later, start_of(chunk + 1) - 1 - i);
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) outputs_[i] = step.outputs[i] - start_of(chunks - 1);
    for (std::atomic<int>& each : done_) each = 0;

    on_every_rank([&](int rank) {
      backend& own = *ranks_[rank];
      for (int chunk = 0; chunk < chunks; ++chunk) {
        const std::size_t first = start_of(chunk);
        const std::span<const step_row> rows = std::span(rows_).subspan(first, start_of(chunk + 1) - first);
        if (rank > 0) receive(rank, chunk, first, rows.size());
        if (&own == ranks_.back().get() && chunk == chunks - 1) {
          finish({rows, {outputs_.data(), step.outputs.size()}});
        } else {
          own.run({rows, {}});
        }
        if (const std::size_t size = own.report.model.hidden_size; size > 0)
          std::memcpy(&results_[rank][first * size], own.hidden.data(), rows.size() * size * sizeof(float));
        done_[rank].store(chunk + 1, std::memory_order_release);
      }
    });
  }

  /// The rank before is a thread that either finishes or fails, so this needs no limit.
  void receive(int rank, int chunk, std::size_t first, std::size_t tokens) {
    await_ranks(1e9, [&] {
      require(!has_failed_, error_kind::device_failure, "another rank has failed");
      return done_[rank - 1].load(std::memory_order_acquire) > chunk;
    });
    const std::size_t size = ranks_[rank]->report.model.fed_size;
    std::memcpy(ranks_[rank]->fed.data(), &results_[rank - 1][first * size], tokens * size * sizeof(float));
  }

  std::vector<step_row> rows_;
  std::vector<int> outputs_;
  std::vector<std::vector<float>> results_;
  std::vector<std::atomic<int>> done_;  ///< Chunks.
};

}  // namespace tgraph::detail
