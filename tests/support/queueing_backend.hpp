#pragma once

#include <tgraph/runtime/model.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace tgraph::testing {

/// Lets a model on the CPU queue steps as one on a GPU does. It runs each at once, and keeps its tokens for `await`.
class queueing_backend final : public detail::backend {
 public:
  explicit queueing_backend(model inner) : model_(std::move(inner)), inner_(detail::model_access::back_end(model_)) {
    report = inner_.report;
    token_limit = inner_.token_limit;
    rows_.reserve(report.model.batch);
    for (std::vector<token>& each : picks_) each.resize(report.model.logit_rows);
    const std::vector<float> zeros(report.model.vocabulary);  // So that no step allocates.
    sampler_.pick(detail::sampler_access::next_rule(sampler({.temperature = 1}), report.model.vocabulary), zeros);
  }

  std::span<const float> run(const detail::step& step) override { return inner_.run(step); }
  bool can_queue(const detail::sample_rule& rule) const override { return !rule.lists; }

  int enqueue(const detail::step& step, std::span<const detail::sample_plan> samples) override {
    rows_.assign(step.rows.begin(), step.rows.end());
    for (detail::step_row& row : rows_) {
      if (!detail::is_pending(row.token)) continue;
      row.token = picks_[newest_].at(row.token - detail::last_pick);
      ++pending_rows;
    }
    const std::span<const float> logits = inner_.run({rows_, step.outputs});
    newest_ = 1 - newest_;
    const std::size_t size = report.model.vocabulary;
    for (std::size_t i = 0; i < samples.size(); ++i)
      picks_[newest_][i] = sampler_.pick(samples[i].rule, logits.subspan(i * size, samples[i].rule.vocabulary));
    return newest_;
  }

  void await(int ticket, std::span<detail::outcome> outcomes) override {
    for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = {picks_[ticket][i]};
  }

  void map_page(std::size_t entry, int page) override { inner_.map_page(entry, page); }
  void copy_block(detail::block_kind kind, int from, int to) override { inner_.copy_block(kind, from, to); }
  void transfer(detail::cache_transfer& pass) override { inner_.transfer(pass); }

  int pending_rows = 0;  ///< So far.

 private:
  model model_;
  backend& inner_;
  detail::host_sampler sampler_;
  std::vector<detail::step_row> rows_;
  std::vector<token> picks_[2];
  int newest_ = 0;
};

}  // namespace tgraph::testing
