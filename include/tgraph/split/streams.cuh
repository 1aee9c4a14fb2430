#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cuda/collectives/records.hpp>
#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/split/rendezvous.hpp>

#include <memory>
#include <vector>

namespace tgraph::gpu {
namespace detail {

/// Every rank adds in the same order, and so gets the same bits.
template <int = 0>
__global__ void sum_terms(const float* x, const float* inbox, int stride, int rank, int ranks, int count, float* y) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  float total = 0;
  for (int other = 0; other < ranks; ++other) total += other == rank ? x[index] : inbox[other * stride + index];
  y[index] = total;
}

}  // namespace detail

/// Ranks that are streams of this process, on one GPU or several. Each copies its terms to the others, and they wait
/// for its event, so no kernel ever spins.
class stream_communicator final : public communicator {
  static constexpr int at_once = detail::floats_a_round;

  /// Rounds take turns with two inboxes. By the time that one is written again, every rank has read it.
  struct post {
    int gpu;
    detail::owned_bytes inboxes;
    detail::owned_event sent[2];
  };

  struct meeting {
    detail::rendezvous barrier;
    std::vector<post> of_rank;

    meeting(int size, double seconds) : barrier(size, seconds), of_rank(size) {}
  };

 public:
  /// A rank for each CUDA device number.
  static std::vector<std::shared_ptr<communicator>> make(const std::vector<int>& gpus,
                                                         double patience_seconds = usual_patience_seconds,
                                                         const std::shared_ptr<allocator>& source = nullptr) {
    const int size = static_cast<int>(gpus.size());
    const auto shared = std::make_shared<meeting>(size, patience_seconds);
    std::vector<std::shared_ptr<communicator>> ranks(size);
    for (int rank = 0; rank < size; ++rank) {
      const detail::device_scope scope(gpus[rank]);
      post& own =
          shared->of_rank[rank] = {gpus[rank], detail::allocate_on_device(detail::inbox_bytes(size), source), {}};
      for (auto& each : own.sent) each = detail::make_event();
      // Where this fails, copies go through the host.
      for (const int other : gpus)
        if (other != gpus[rank] && cudaDeviceEnablePeerAccess(other, 0) != cudaSuccess)
          static_cast<void>(cudaGetLastError());
      ranks[rank] = std::make_shared<stream_communicator>(rank, size, gpus[rank], shared);
    }
    return ranks;
  }

  stream_communicator(int own_rank, int ranks, int own_gpu, std::shared_ptr<meeting> shared)
      : communicator(own_rank, ranks, own_gpu), shared_(std::move(shared)) {}

  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream stream) override {
    for (std::size_t first = 0; first < count; first += at_once, turn_ = 1 - turn_)
      reduce(x + first, y + first, static_cast<int>(detail::lesser<std::size_t>(at_once, count - first)), stream);
  }

  void abandon() noexcept override { shared_->barrier.abandon(); }

  void recover() noexcept override {
    shared_->barrier.recover();
    turn_ = 0;
  }

 private:
  float* inbox_of(int owner) const {
    return reinterpret_cast<float*>(shared_->of_rank[owner].inboxes.get()) + turn_ * size * at_once;
  }

  void reduce(const float* x, float* y, int count, cudaStream_t stream) const {
    using detail::check;
    const std::vector<post>& posts = shared_->of_rank;
    for (int other = 0; other < size; ++other)
      if (other != rank)
        check(cudaMemcpyPeerAsync(inbox_of(other) + rank * at_once, posts[other].gpu, x, gpu, sizeof(float) * count,
                                  stream),
              "copying to another rank");
    check(cudaEventRecord(posts[rank].sent[turn_].get(), stream), "recording an event");
    shared_->barrier.meet();
    for (int other = 0; other < size; ++other)
      if (other != rank) check(cudaStreamWaitEvent(stream, posts[other].sent[turn_].get()), "waiting for another rank");
    detail::sum_terms<>
        <<<detail::divide_up(count, 256), 256, 0, stream>>>(x, inbox_of(rank), at_once, rank, size, count, y);
    check(cudaGetLastError(), "summing over the ranks");
  }

  std::shared_ptr<meeting> shared_;
  int turn_ = 0;
};

}  // namespace tgraph::gpu
