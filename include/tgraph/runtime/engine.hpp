#pragma once

#include <tgraph/portability.hpp>
#include <tgraph/runtime/draw.hpp>
#include <tgraph/runtime/report.hpp>

#include <memory>
#include <span>

namespace tgraph {
struct stored_tensor;
}

namespace tgraph::detail {

/// The cache is pages of this many positions, behind a table for each sequence.
inline constexpr int page_positions = 64;

/// The most rows of logits that one step returns. It bounds their buffer.
inline constexpr int most_outputs = 64;

/// The most sequences in one step. The rows of each are adjacent, and in order.
inline constexpr int most_segments = 64;

/// A step of up to this many tokens is bound by memory, and a GPU runs it as it does one token.
inline constexpr int most_decode_tokens = 16;

/// In place of a token that the step before is still choosing.
inline constexpr token last_pick = -(1 << 30);

/// One token of a step.
struct step_row {
  tgraph::token token;  ///< Or `last_pick`, or `~n` for `engine::embedding_rows[n]`.
  int sequence;
  int index;             ///< In the sequence: its cache cell, and how far it may attend.
  int positions[4];      ///< For rope, one for each axis.
  int earlier = 0;       ///< How many rows before it in this step are of its sequence.
  int later = 0;         ///< And how many after it.
  bool is_long = false;  ///< Its sequence takes LongRoPE's long factors.
};

struct step {
  std::span<const step_row> rows;
  std::span<const int> outputs;  ///< The rows whose logits are wanted.
};

/// A back end with a model's weights in it. Nothing smaller than a whole step is a virtual call.
class engine {
 public:
  engine() = default;
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  virtual ~engine() = default;

  /// Returns `[outputs][vocabulary]` logits in host memory, valid until the next step.
  virtual std::span<const float> run(const step& step) = 0;

  /// Runs a step, and gets as far as it can with a draw for each output. The outcomes are valid until the next step.
  /// Without draws, they are the logits in the device's memory.
  virtual void sample(const step& step, std::span<const draw> /*draws*/, std::span<outcome> outcomes) {
    const std::span<const float> logits = run(step);
    const std::size_t size = report.model.vocabulary;
    for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = {.logits = logits.subspan(i * size, size)};
  }

  /// Whether steps of one token with such draws can be queued, so that the device never waits for the host.
  virtual bool can_queue(const draw& /*rule*/) const { return false; }
  virtual void enqueue(const step_row& /*row*/, const draw& /*rule*/) {}

  /// Waits for the step of this draw, which is one of the last two queued. `no_token` if none can be picked.
  virtual token await(const draw& /*rule*/) { return no_token; }

  /// Its copy of a matrix, which the pointer keeps alive. Null if it has none on that card, or for -1 on any.
  virtual std::shared_ptr<const byte> lend(const stored_tensor& /*matrix*/, int /*gpu*/) const { return nullptr; }

  /// Whether kernels can read it, and the host cannot.
  virtual bool is_on_device(const void* /*data*/) const { return false; }

  /// Runs a step of one sequence, and adds each stage's time in it, over all layers, to `stages`.
  virtual void time_stages(const step& step, std::span<stage_report> /*stages*/) { run(step); }

  /// Points entry `entry` of the page tables, which are laid end to end, at `page`.
  virtual void map_page(int entry, int page) = 0;

  /// Copies a sequence's first pages, and whatever else it has cached, to another that has as many.
  virtual void copy_cache(int from, int to, int pages) = 0;

  std::span<const float*> embedding_rows;  ///< Host memory that says where the next step's embeddings are.
  std::span<float> embeddings;             ///< Room for copies of those that the device cannot reach.
  std::span<float> fed;                    ///< Host memory for each row's fed vector.
  std::span<const float> hidden;           ///< Each row's, from the last step.
  std::span<const float> taps;             ///< Likewise.
  plan_report report;
  step_counts counts;
  int token_limit = 1 << 30;  ///< Token ids are below it.
};

}  // namespace tgraph::detail
