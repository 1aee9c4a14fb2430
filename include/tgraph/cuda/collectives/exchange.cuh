#pragma once

#include <tgraph/cuda/collectives/records.hpp>
#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>

// A reduction or a gather inside the persistent kernel. Each rank stores its terms into every rank's inbox, and polls
// its own. A cell is one float, and a stamp that names the step and the stage. docs/architecture.md holds this against
// CUDA's memory model.
namespace tgraph::gpu::detail {

template <class Record> class rank_exchange {
 public:
  TGRAPH_DEVICE rank_exchange(const Record& stage, const consumer& context)
      : stage_(stage),
        context_(context),
        peers_(context.arguments.peers),
        stamp_(peers_.step << (32 - peer_link::step_bits) | stage.place.turn) {}

  TGRAPH_DEVICE void run() const {
    // A rank whose slice is empty starts past the end.
    const int first = stage_.gathers ? stage_.own.first : 0;
    for_each_element(context_, stage_.size, [&](int index) {
      const float x = read<float, 1>(
          context_, [&](int /*only*/) { return source_in(stage_.x, context_.token, index, index < stage_.size); })[0];
      const bool exists = index < stage_.size && first + index < stage_.result_size;
      const std::size_t own = cell(stage_.gathers ? 0 : stage_.place.rank, first + index);
      TGRAPH_ROLLED
      for (int rank = 0; rank < stage_.place.ranks; ++rank)
        if (exists && (peers_.step != 0 || rank == stage_.place.rank))
          store_to_peer(peers_.of_rank[rank] + own, std::uint64_t{stamp_} << 32 | __float_as_uint(x));
    });
    for_each_element(context_, stage_.result_size, [&](int index) {
      const float total = sum_terms(lesser(index, stage_.result_size - 1));
      if (index < stage_.result_size) context_.write(stage_.y, index, total);
    });
  }

 private:
  TGRAPH_DEVICE std::size_t cell(int term, int index) const {
    return stage_.place.first_cell +
           std::size_t{1} * (term * stage_.most_tokens + context_.token) * stage_.result_size + index;
  }

  /// In the order of the ranks, so that all get the same bits.
  TGRAPH_DEVICE float sum_terms(int index) const {
    constexpr int at_once = 2;
    const int terms = stage_.gathers ? 1 : stage_.place.ranks;
    const std::uint64_t* inbox = peers_.of_rank[stage_.place.rank];
    watchdog<input_is_late> dog;
    float total = 0;
    TGRAPH_ROLLED
    for (int first = 0; first < terms;) {
      std::uint64_t cells[at_once];
      bool is_missing = false;
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i) cells[i] = load_from_peer(inbox + cell(lesser(first + i, terms - 1), index));
      TGRAPH_UNROLL
      for (const std::uint64_t each : cells) is_missing |= each >> 32 != stamp_;
      if (peers_.step != 0 && __any_sync(all_lanes, is_missing) &&
          !__any_sync(all_lanes, dog.gives_up(context_.arguments.step.alarm)))
        continue;
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i) total += first + i < terms ? __uint_as_float(static_cast<word>(cells[i])) : 0;
      first += at_once;
    }
    return total;
  }

  const Record& stage_;
  const consumer& context_;
  const peer_inboxes& peers_;
  word stamp_;
};

}  // namespace tgraph::gpu::detail
