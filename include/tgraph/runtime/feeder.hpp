#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/error.hpp>
#include <tgraph/cache/sequence_table.hpp>
#include <tgraph/runtime/step_builder.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace tgraph::detail {

/// A `tgraph::input`, with its sequence's slot.
struct slot_input {
  int slot;
  std::span<const token> tokens;
  std::span<const float> embeddings{};
  std::span<const position> positions{};
  int outputs = 1;
  tgraph::sampler* sampler = nullptr;
  std::span<const float> fed{};
  std::span<float> hidden{};
  std::span<float> taps{};
  bool is_on_device = false;  ///< Of the embeddings.
  int length_before = 0;
  bool has_picked_enough = false;
};

/// One that has left a step running.
class step_owner {
 public:
  virtual void finish_queued_step() = 0;

 protected:
  ~step_owner() = default;
};

/// Owns a model's back end and sequences, and cuts input into steps. It allocates only when constructed, and for
/// samplers that change logits.
class feeder {
 public:
  using callback = std::function<void(int, int, std::span<const float>)>;
  using pick_callback = std::function<bool(int, int, token)>;

  TGRAPH_COMPILED_ONCE explicit feeder(std::unique_ptr<backend> back_end);

  backend& back_end() { return *backend_; }
  sequence_table& sequences() { return table_; }
  penalty_counter& penalties() { return penalties_; }

  /// Comes before any use of the model. Another step would overwrite the results that someone has yet to get.
  void claim(const step_owner* user = nullptr) {
    require(!is_busy, "a callback cannot feed or truncate a sequence of its model");
    if (queued != nullptr && queued != user) queued->finish_queued_step();
  }

  TGRAPH_COMPILED_ONCE void start_feed();
  TGRAPH_COMPILED_ONCE void add(slot_input wanted);

  /// Runs what was added. False if `keep_going` stopped it.
  TGRAPH_COMPILED_ONCE bool feed(const callback& each, const std::function<bool()>& keep_going = {});
  TGRAPH_COMPILED_ONCE void feed_on_device(const callback& each);

  /// Runs what was added, and passes on a token for each output.
  TGRAPH_COMPILED_ONCE void sample(const pick_callback& each);

  TGRAPH_COMPILED_ONCE plan_report profile(int slot, int tokens);

  TGRAPH_COMPILED_ONCE void check_tokens(std::span<const token> tokens) const;

  bool is_busy = false;  ///< While callbacks can run.
  step_owner* queued = nullptr;

 private:
  TGRAPH_COMPILED_ONCE std::size_t count_of(const slot_input& one) const;
  TGRAPH_COMPILED_ONCE void check(const slot_input& one) const;
  TGRAPH_COMPILED_ONCE void check_room(std::span<float> room, std::size_t each, std::size_t count,
                                       const char* what) const;
  TGRAPH_COMPILED_ONCE void check_pages() const;
  TGRAPH_COMPILED_ONCE bool has_work() const;
  TGRAPH_COMPILED_ONCE void fill_step(bool samples);
  TGRAPH_COMPILED_ONCE void pass_vectors(const slot_input& one, std::span<step_row> rows, int& embedded,
                                         std::span<float>& room);
  TGRAPH_COMPILED_ONCE void hand_out(std::span<const float> results, std::size_t size,
                                     std::span<float> slot_input::* room);
  TGRAPH_COMPILED_ONCE void end_step();
  bool run_steps(bool samples, const std::function<bool()>& keep_going, std::invocable auto run_step);

  std::unique_ptr<backend> backend_;
  const model_info& info_;
  sequence_table table_;
  step_builder step_;
  penalty_counter penalties_;
  std::vector<slot_input> inputs_;
  std::vector<bool> has_input_;     ///< For each slot.
  std::vector<int> output_owners_;  ///< Places among the inputs.
};

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/runtime/feeder.ipp>
#endif
