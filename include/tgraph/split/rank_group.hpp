#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/thread_pool.hpp>

#include <atomic>
#include <concepts>
#include <exception>
#include <memory>
#include <vector>

namespace tgraph::detail {

/// The back ends of this process's ranks, each on a thread of its own, as one back end.
class rank_group : public backend {
 public:
  void map_page(std::size_t entry, int page) override {
    for (const auto& rank : ranks_) rank->map_page(entry, page);
  }

  void copy_block(block_kind kind, int from, int to) override {
    for (const auto& rank : ranks_) rank->copy_block(kind, from, to);
  }

  void transfer(cache_transfer& pass) override {
    for (const auto& rank : ranks_) rank->transfer(pass);
  }

  bool is_on_device(const void* data) const override { return ranks_[0]->is_on_device(data); }

 protected:
  rank_group(std::vector<std::unique_ptr<backend>> ranks, plan_report plan)
      : ranks_(std::move(ranks)), threads_(static_cast<int>(ranks_.size())) {
    report = std::move(plan);
    token_limit = ranks_[0]->token_limit;
    embedding_rows = ranks_[0]->embedding_rows;
    embeddings = ranks_[0]->embeddings;
    fed = ranks_[0]->fed;
    look_up = ranks_[0]->look_up;
  }

  /// Throws the first failure, once every rank has stopped.
  void on_every_rank(std::invocable<int> auto work) {
    auto attempt = [&](int rank) {
      try {
        work(rank);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
        abandon(rank);
      }
    };
    threads_.run(attempt);
    follow_reports();
    if (!has_failed_.exchange(false)) return;
    recover();
    std::rethrow_exception(failure_);
  }

  void follow_reports() {
    const step_counts& last = ranks_.back()->counts;
    counts = {counts.steps, last.persistent_steps, last.graph_captures, last.graph_replays};
    for (const auto& rank : ranks_) {
      counts.expert_hits += rank->counts.expert_hits;
      counts.expert_misses += rank->counts.expert_misses;
      const model_info& own = rank->report.model;
      if (own.lowering != "kernels" || report.model.lowering == own.lowering) continue;
      report.model.lowering = own.lowering;
      report.model.fallbacks = own.fallbacks;
      report.runs = rank->report.runs;
    }
  }

  virtual void abandon(int /*rank*/) noexcept {}
  virtual void recover() noexcept {}

  std::vector<std::unique_ptr<backend>> ranks_;
  std::atomic<bool> has_failed_ = false;

 private:
  std::exception_ptr failure_;
  thread_pool threads_;
};

}  // namespace tgraph::detail
