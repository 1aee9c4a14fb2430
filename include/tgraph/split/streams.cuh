#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/backend/peer_link.hpp>
#include <tgraph/cuda/collectives/records.hpp>
#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/split/peer_access.cuh>
#include <tgraph/split/rendezvous.hpp>

#include <algorithm>
#include <memory>
#include <ranges>
#include <string>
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
/// for its event. In the persistent kernel they write into each other's inboxes instead.
class stream_communicator final : public detail::peer_link {
  static constexpr int at_once = detail::floats_a_round;

  /// Rounds take turns with two inboxes. By the time that one is written again, every rank has read it.
  struct post {
    int gpu;
    detail::owned_bytes inboxes;
    detail::owned_event sent[2];
    int most_tokens = 0;
  };

  struct meeting {
    detail::rendezvous barrier;
    std::vector<post> of_rank;
    std::string obstacle;
    detail::peer_inboxes in_kernel;

    meeting(int size, double seconds) : barrier(size, seconds), of_rank(size) {}
  };

 public:
  /// A rank for each CUDA device number.
  static std::vector<std::shared_ptr<communicator>> make(const std::vector<int>& gpus,
                                                         double patience_seconds = usual_patience_seconds,
                                                         const std::shared_ptr<allocator>& source = nullptr) {
    const int size = static_cast<int>(gpus.size());
    const auto shared = std::make_shared<meeting>(size, patience_seconds);
    shared->obstacle = detail::connect_gpus(gpus);
    if (source && std::ranges::count(gpus, gpus[0]) < size)
      shared->obstacle = "other GPUs may not reach an allocator's memory";
    std::vector<std::shared_ptr<communicator>> ranks(size);
    for (int rank = 0; rank < size; ++rank) {
      const detail::device_scope scope(gpus[rank]);
      post& own =
          shared->of_rank[rank] = {gpus[rank], detail::allocate_on_device(detail::inbox_bytes(size), source), {}};
      for (auto& each : own.sent) each = detail::make_event();

      ranks[rank] = std::make_shared<stream_communicator>(rank, size, gpus[rank], shared);
    }
    return ranks;
  }

  stream_communicator(int own_rank, int ranks, int own_gpu, std::shared_ptr<meeting> shared)
      : peer_link(own_rank, ranks, own_gpu), shared_(std::move(shared)) {}

  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream stream) override {
    for (std::size_t first = 0; first < count; first += at_once, turn_ = 1 - turn_)
      reduce(x + first, y + first, static_cast<int>(detail::lesser<std::size_t>(at_once, count - first)), stream);
  }

  void abandon() noexcept override { shared_->barrier.abandon(); }

  void recover() noexcept override {
    shared_->barrier.recover();
    turn_ = 0;
    step_ = last_step;
    if (has_given_up_) shared_->of_rank[rank].most_tokens = 0;
  }

  std::string obstacle() const override { return shared_->obstacle; }

  void join(std::uint64_t* inbox, std::size_t bytes, int most_tokens) override {
    shared_->in_kernel.of_rank[rank] = inbox;
    shared_->of_rank[rank].most_tokens = most_tokens;
    inbox_bytes_ = bytes;
  }

  int most_tokens() const override {
    return std::ranges::min(shared_->of_rank | std::views::transform(&post::most_tokens));
  }
  void give_up() noexcept override { has_given_up_ = true; }

  detail::peer_inboxes start_step(gpu::stream stream) override {
    detail::peer_inboxes all = shared_->in_kernel;
    if (step_ == last_step) {
      detail::check(cudaMemsetAsync(all.of_rank[rank], 0, inbox_bytes_, stream), "clearing an inbox");
      detail::check(cudaStreamSynchronize(stream), "clearing an inbox");
    }
    all.step = step_ = step_ % last_step + 1;
    shared_->barrier.meet();
    return all;
  }

  void end_launch() override { shared_->barrier.meet(); }

 private:
  static constexpr std::uint32_t last_step = (1 << step_bits) - 1;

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
  std::uint32_t step_ = last_step;
  std::size_t inbox_bytes_ = 0;
  bool has_given_up_ = false;  ///< The others learn of it only between steps.
};

}  // namespace tgraph::gpu
