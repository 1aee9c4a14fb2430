#pragma once

#include <tgraph/backend/communicator.hpp>

#include <cstdint>
#include <string>

namespace tgraph::detail {

inline constexpr int most_exchanging_ranks = 8;

/// What a persistent kernel needs to reach the other ranks in one step.
struct peer_inboxes {
  std::uint64_t* of_rank[most_exchanging_ranks] = {};
  std::uint32_t step = 0;  ///< No cell has had this number since it was cleared. 0: the rank runs alone, to be timed.
};

/// A communicator whose ranks are in this process, and whose kernels can write into each other's memory.
class peer_link : public communicator {
 public:
  static constexpr int step_bits = 18;

  using communicator::communicator;

  /// Why they cannot. Empty if they can.
  virtual std::string obstacle() const = 0;

  /// Gives the others this rank's inbox. Every rank does so before the first step.
  virtual void join(std::uint64_t* inbox, std::size_t bytes, int most_tokens) = 0;

  /// The longest step that every rank runs in its persistent kernel. 0 once one has given up on that, and all have
  /// recovered.
  virtual int most_tokens() const = 0;
  virtual void give_up() noexcept = 0;

  /// Returns once every rank has finished the last step, and has no other work to launch before this one.
  virtual peer_inboxes start_step(gpu::stream stream) = 0;

  /// Returns once every rank has launched. Until then, a call that waits for the GPU could wait for ever.
  virtual void end_launch() = 0;
};

}  // namespace tgraph::detail
