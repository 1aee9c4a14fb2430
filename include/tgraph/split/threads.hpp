#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/split/rendezvous.hpp>

#include <cstring>
#include <memory>
#include <vector>

namespace tgraph::cpu {

/// Ranks that are threads of this process.
class thread_communicator final : public communicator {
  struct operands {
    const float* x;
    float* y;
  };

  struct meeting {
    tgraph::detail::rendezvous barrier;
    std::vector<operands> of_rank;

    meeting(int size, double seconds) : barrier(size, seconds), of_rank(size) {}
  };

 public:
  static std::vector<std::shared_ptr<communicator>> make(int size, double patience_seconds = usual_patience_seconds) {
    const auto shared = std::make_shared<meeting>(size, patience_seconds);
    std::vector<std::shared_ptr<communicator>> ranks(size);
    for (int rank = 0; rank < size; ++rank) ranks[rank] = std::make_shared<thread_communicator>(rank, size, shared);
    return ranks;
  }

  thread_communicator(int own_rank, int ranks, std::shared_ptr<meeting> shared)
      : communicator(own_rank, ranks), shared_(std::move(shared)) {}

  /// Each rank sums a part for all.
  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream /*stream*/) override {
    shared_->of_rank[rank] = {x, y};
    shared_->barrier.meet();
    constexpr std::size_t at_once = 512;
    for (std::size_t first = count * rank / size, end = count * (rank + 1) / size; first < end; first += at_once) {
      const std::size_t length = tgraph::detail::lesser(at_once, end - first);
      float sums[at_once] = {};
      for (const operands& each : shared_->of_rank)
        for (std::size_t i = 0; i < length; ++i) sums[i] += each.x[first + i];
      for (const operands& each : shared_->of_rank) std::memcpy(each.y + first, sums, length * sizeof(float));
    }
    shared_->barrier.meet();
  }

  void abandon() noexcept override { shared_->barrier.abandon(); }
  void recover() noexcept override { shared_->barrier.recover(); }

 private:
  std::shared_ptr<meeting> shared_;
};

}  // namespace tgraph::cpu
