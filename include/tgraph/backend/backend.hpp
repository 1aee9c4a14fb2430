#pragma once

#include <tgraph/backend/cache_transfer.hpp>
#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/matrix_copy.hpp>
#include <tgraph/plan/report.hpp>
#include <tgraph/plan/step_row.hpp>
#include <tgraph/sampling/sample_plan.hpp>

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

namespace tgraph::detail {

inline void refuse_target(const options& wanted) {
  require(wanted.target.empty(), "a model is loaded on this machine; the option \"target\" is for describe");
}

struct step {
  std::span<const step_row> rows;
  std::span<const int> outputs;  ///< The rows whose logits are wanted.
  /// Fills in the samples' masks, which takes long. `sample` calls it before it reads one, best once the step has
  /// started.
  std::function<void()> finish_masks{};
};

/// A back end with a model's weights in it. Nothing smaller than a whole step is a virtual call.
class backend {
 public:
  backend() = default;
  backend(const backend&) = delete;
  backend& operator=(const backend&) = delete;
  virtual ~backend() = default;

  /// Returns `[outputs][vocabulary]` logits in host memory, valid until the next step.
  virtual std::span<const float> run(const step& step) = 0;

  /// Runs a step, and gets as far as it can with a sample for each output. The outcomes are valid until the next step.
  /// Without samples, they are the logits in the device's memory.
  virtual void sample(const step& step, std::span<const sample_plan> /*samples*/, std::span<outcome> outcomes) {
    const std::span<const float> logits = run(step);
    const std::size_t size = report.model.vocabulary;
    for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = {.logits = logits.subspan(i * size, size)};
  }

  /// Whether steps with such samples can be queued, so that the device never waits for the host.
  virtual bool can_queue(const sample_rule& /*rule*/) const { return false; }

  /// Starts a step of tokens alone, whose samples neither change nor score their logits. Returns a ticket.
  virtual int enqueue(const step& /*step*/, std::span<const sample_plan> /*samples*/) { return 0; }

  /// Waits for one of the last two steps that were queued. A sample without a token had no logit to pick.
  virtual void await(int /*ticket*/, std::span<outcome> /*outcomes*/) {}

  // For a rank whose logits nobody reads. The step may still be running until `finish` returns.
  virtual void start(const step& step) { run(step); }
  virtual void finish() {}

  /// Makes the hidden states of the step that was started last the fed vectors of the next step of `next`, which is
  /// idle. A GPU passes them only to another.
  virtual void pass_on(backend& next, int rows) {
    next.write_fed(0, hidden.first(std::size_t{1} * rows * report.model.hidden_size));
  }

  /// Its copy of a matrix, which the pointer keeps alive. Null if it has none on that GPU, or for -1 on any.
  virtual matrix_copy lend(const stored_tensor& /*matrix*/, int /*gpu*/) const { return {}; }

  /// Whether kernels can read it, and the host cannot.
  virtual bool is_on_device(const void* /*data*/) const { return false; }

  /// Runs a step of one sequence, and adds each stage's time in it, over all layers, to `stages`.
  virtual void time_stages(const step& step, std::span<stage_report> /*stages*/) { run(step); }

  // These take effect in order with the steps.

  /// Points entry `entry` of the page tables, which are laid end to end, at `page`.
  virtual void map_page(std::size_t entry, int page) = 0;
  virtual void copy_block(block_kind kind, int from, int to) = 0;
  virtual void transfer(cache_transfer& /*pass*/) {}

  /// Gives the next step's rows their fed vectors, from `row` on.
  virtual void write_fed(int row, std::span<const float> values) { std::ranges::copy(values, fed_row(row).data()); }

  /// Copies a part of `hidden` or `taps`, which may be on the device.
  virtual void read_result(std::span<const float> from, float* to) { std::ranges::copy(from, to); }

  std::span<float> fed_row(int row) const {
    const std::size_t size = fed.size() / report.model.batch;
    return fed.subspan(row * size, size);
  }

  std::span<const float*> embedding_rows;  ///< Host memory that says where the next step's embeddings are.
  std::span<float> embeddings;             ///< Room for copies of those that the device cannot reach.
  std::span<float> fed;                    ///< Host memory for each row's fed vector, unless those stay on the device.
  std::span<const float> hidden;           ///< Each row's, from the last step.
  std::span<const float> taps;             ///< Likewise.
  text_lookup look_up;                     ///< Makes the fed vectors, unless the caller does.
  plan_report report;
  step_counts counts;
  int token_limit = 1 << 30;  ///< Token ids are below it.
};

}  // namespace tgraph::detail
