#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/split/rank_group.hpp>
#include <tgraph/split/rendezvous.hpp>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

namespace tgraph::detail {

/// Ranks that have whole layers. Each passes its results straight to the next one's device. A long step goes through
/// them in chunks, so that all work at once.
class layer_ranks final : public rank_group {
 public:
  static constexpr int chunk_tokens = 512;

  layer_ranks(std::vector<std::unique_ptr<backend>> ranks, plan_report plan)
      : rank_group(std::move(ranks), std::move(plan)),
        rows_(report.model.batch),
        outputs_(report.model.logit_rows),
        hidden_(ranks_.back()->hidden.size()),
        taps_(std::size_t{1} * report.model.batch * report.model.tap_size),
        passed_(ranks_.size()),
        done_(ranks_.size()) {
    hidden = hidden_;
    taps = taps_;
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
    for (int rank = 0; rank <= last(); ++rank) {
      const detail::step own{step.rows, step.outputs.first(rank == last() ? step.outputs.size() : 0)};
      if (rank > 0 || report.model.cpu_layers == 0) ranks_[rank]->time_stages(own, stages);  // The CPU's stages differ.
    }
  }

  bool is_on_device(const void* data) const override {
    require(report.model.cpu_layers == 0 || !ranks_[1]->is_on_device(data),
            "the model's first layers run on the CPU, so its inputs must be in host memory");
    return ranks_[0]->is_on_device(data);
  }

 private:
  int last() const { return static_cast<int>(ranks_.size()) - 1; }

  /// The last chunk has all the outputs.
  void pass_along(const step& step, std::invocable<const detail::step&> auto run_last) {
    const int tokens = static_cast<int>(step.rows.size());
    const int chunks = last() == 0 ? 1 : 1 + (step.outputs.empty() ? tokens - 1 : step.outputs[0]) / chunk_tokens;
    if (chunks == 1) return pass_whole({step.rows, step.outputs}, run_last);

    const auto start_of = [&](int chunk) { return chunk == chunks ? tokens : chunk * chunk_tokens; };
    for (int i = 0; i < tokens; ++i) {
      const int chunk = lesser(i / chunk_tokens, chunks - 1);
      step_row& row = rows_[i] = step.rows[i];
      row.earlier = lesser(row.earlier, i - start_of(chunk));
      row.later = lesser(row.later, start_of(chunk + 1) - 1 - i);
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) outputs_[i] = step.outputs[i] - start_of(chunks - 1);
    for (int rank = 0; rank <= last(); ++rank) passed_[rank] = done_[rank] = 0;

    on_every_rank([&](int rank) {
      backend& own = *ranks_[rank];
      for (int chunk = 0; chunk < chunks; ++chunk) {
        const int first = start_of(chunk);
        const int count = start_of(chunk + 1) - first;
        const std::span<const step_row> rows = std::span(rows_).subspan(first, count);
        if (rank > 0) await_chunks(passed_[rank - 1], chunk + 1);
        if (rank == 0 && chunk > 0 && !fed.empty())
          std::copy_n(fed_row(first).data(), count * fed_row(0).size(), fed.data());
        if (rank == last() && chunk == chunks - 1) {
          run_last({rows, {outputs_.data(), step.outputs.size()}});
        } else {
          own.run({rows, {}});
        }
        keep_results(rank, first, count);
        if (rank < last()) {
          await_chunks(done_[rank + 1], chunk);
          own.pass_on(*ranks_[rank + 1], count);
          passed_[rank] = chunk + 1;
        }
        done_[rank] = chunk + 1;
      }
    });
  }

  /// Every rank's work is queued before any is waited for, so the devices need no word from the host between them.
  void pass_whole(const step& step, std::invocable<const detail::step&> auto run_last) {
    const int count = static_cast<int>(step.rows.size());
    std::exception_ptr failure;
    const auto attempt = [&](std::invocable auto action) {
      try {
        action();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt([&] {
      for (int rank = 0; rank < last(); ++rank) {
        ranks_[rank]->start({step.rows, {}});
        ranks_[rank]->pass_on(*ranks_[rank + 1], count);
      }
      run_last(step);
    });
    for (int rank = 0; rank < last(); ++rank) attempt([&] { ranks_[rank]->finish(); });
    follow_reports();
    if (failure) std::rethrow_exception(failure);
    for (int rank = 0; rank <= last(); ++rank) keep_results(rank, 0, count);
  }

  /// The other rank is a thread that either gets there or fails, so this needs no limit.
  void await_chunks(const std::atomic<int>& chunks, int least) const {
    await_ranks(1e9, [&] {
      require(!has_failed_, error_kind::device_failure, "another rank has failed");
      return chunks >= least;
    });
  }

  void keep_results(int rank, std::size_t first, std::size_t count) {
    const backend& own = *ranks_[rank];
    if (const std::size_t size = report.model.hidden_size; rank == last())
      std::copy_n(own.hidden.begin(), count * size, hidden_.data() + first * size);
    std::size_t offset = 0;
    for (int earlier = 0; earlier < rank; ++earlier) offset += ranks_[earlier]->report.model.tap_size;
    const std::size_t size = own.report.model.tap_size;
    for (std::size_t row = 0; size > 0 && row < count; ++row)
      std::copy_n(&own.taps[row * size], size, &taps_[(first + row) * report.model.tap_size + offset]);
  }

  std::vector<step_row> rows_;
  std::vector<int> outputs_;
  std::vector<float> hidden_;
  std::vector<float> taps_;
  std::vector<std::atomic<int>> passed_;  ///< Chunks that each rank has given to the next.
  std::vector<std::atomic<int>> done_;    ///< And that it needs its input for no longer.
};

}  // namespace tgraph::detail
