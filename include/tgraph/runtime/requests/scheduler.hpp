#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/runtime/requests/admission.hpp>
#include <tgraph/runtime/requests/draft_length.hpp>

#include <span>
#include <vector>

namespace tgraph::detail {

/// Continuous batching. A step has the next token of every request that is answering, with its drafts, and then chunks
/// of prompts. Where the back end can queue them, the next step is started before this one's tokens are known.
class scheduler final : step_owner {
 public:
  TGRAPH_COMPILED_ONCE explicit scheduler(model& loaded);
  scheduler(const scheduler&) = delete;
  scheduler& operator=(const scheduler&) = delete;
  TGRAPH_COMPILED_ONCE ~scheduler();

  /// Checks a request, and readies it. Any thread may call it.
  TGRAPH_COMPILED_ONCE void prepare(active_request& job) const;

  /// Takes the requests, and runs a step. If it throws, it has done neither.
  TGRAPH_COMPILED_ONCE std::span<event> step(request_list& submitted, std::span<const request_id> cancelled);

  engine_load load() const {
    return {static_cast<int>(requests_.running.size()), static_cast<int>(requests_.waiting.size()),
            std::int64_t{table_.pages().pinned()} * page_positions};
  }

 private:
  struct batch {
    step_builder step;
    std::vector<active_request*> owners;  ///< Of the outputs. Null once a request has ended.
    int ticket = none;                    ///< While it is queued.
    bool has_masks = false;               ///< They have been filled in.
  };

  TGRAPH_COMPILED_ONCE void finish_queued_step() override;
  void guarded(std::invocable auto action) noexcept;

  TGRAPH_COMPILED_ONCE void advance();
  TGRAPH_COMPILED_ONCE bool can_look_ahead() const;
  TGRAPH_COMPILED_ONCE bool choose_rows(bool is_ahead);
  TGRAPH_COMPILED_ONCE void append_drafts();
  TGRAPH_COMPILED_ONCE void learn_from_drafts(double started);
  TGRAPH_COMPILED_ONCE int most_rows() const;
  TGRAPH_COMPILED_ONCE void share_out_rows();
  TGRAPH_COMPILED_ONCE void start(batch& next);
  TGRAPH_COMPILED_ONCE void add_rows(batch& next, active_request& job);
  TGRAPH_COMPILED_ONCE void fill_masks(batch& next);
  void in_row_order(std::invocable<active_request&> auto visit);

  TGRAPH_COMPILED_ONCE void finish(batch& done);
  TGRAPH_COMPILED_ONCE void take_pick(active_request& job, int index, const sample_plan& plan, const outcome& found);
  TGRAPH_COMPILED_ONCE void deliver(active_request& job, event happened);
  TGRAPH_COMPILED_ONCE void retire(request_list& jobs) noexcept;

  model model_;
  feeder& feeder_;
  sequence_table& table_;
  const model_info& info_;
  admission requests_;
  draft_length lengths_;
  batch oldest_;
  batch newest_;
  std::vector<event> events_;
  std::vector<event> polled_;
};

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/runtime/requests/scheduler.ipp>
#endif
