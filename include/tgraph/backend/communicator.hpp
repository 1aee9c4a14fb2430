#pragma once

#include <tgraph/base/host_resources.hpp>

#include <cstddef>

namespace tgraph {

/// How long a rank waits for the others before it gives up, unless told otherwise.
inline constexpr double usual_patience_seconds = 60;

/// One rank's link to the others. Every rank makes the same calls in the same order, each from a thread of its own.
/// A `stream` is null on the CPU.
class communicator {
 public:
  communicator(int own_rank, int ranks, int own_gpu = -1) : rank(own_rank), size(ranks), gpu(own_gpu) {}
  communicator(const communicator&) = delete;
  communicator& operator=(const communicator&) = delete;
  virtual ~communicator() = default;

  /// Gives every rank the same sum of their `x`, which may be `y`. It throws if one has failed or is too late.
  virtual void all_reduce(const float* x, float* y, std::size_t count, gpu::stream stream) = 0;

  /// Whether `all_reduce` can be captured in a CUDA graph.
  virtual bool is_capturable() const { return false; }

  /// Called after a step is launched, so that reductions which wait on the GPU can be given a time limit.
  virtual void await(gpu::stream /*stream*/) {}

  /// This rank has failed, so the others need not wait for it.
  virtual void abandon() noexcept {}

  /// Every rank of this process has left the failed step. If it can, the link starts afresh.
  virtual void recover() noexcept {}

  const int rank;
  const int size;
  const int gpu;  ///< Its CUDA device number, or -1 on the CPU.
};

}  // namespace tgraph
