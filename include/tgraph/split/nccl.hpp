#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/split/rendezvous.hpp>

#include <cuda_runtime.h>
#include <nccl.h>

#include <memory>
#include <utility>
#include <vector>

// Link tgraph::nccl. It needs no nvcc.
namespace tgraph::gpu {

/// A rank on a GPU of its own, in any process on any host. Its reductions are part of the step's CUDA graph.
class nccl_communicator final : public communicator {
 public:
  /// One process makes an id, and sends it to the others.
  static ncclUniqueId make_id() {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id), "making an id");
    return id;
  }

  /// Joins from the current CUDA device. It returns once every rank has called it.
  static std::shared_ptr<communicator> join(const ncclUniqueId& id, int rank, int size,
                                            double patience_seconds = usual_patience_seconds) {
    int gpu = 0;
    require(cudaGetDevice(&gpu) == cudaSuccess, error_kind::device_failure, "there is no usable NVIDIA GPU");
    ncclComm_t handle = nullptr;
    check(ncclCommInitRank(&handle, size, id, rank), "joining the ranks");
    return std::make_shared<nccl_communicator>(handle, rank, size, gpu, patience_seconds);
  }

  /// A rank in this process for each CUDA device number.
  static std::vector<std::shared_ptr<communicator>> make(const std::vector<int>& gpus,
                                                         double patience_seconds = usual_patience_seconds) {
    const int size = static_cast<int>(gpus.size());
    std::vector<ncclComm_t> handles(size);
    check(ncclCommInitAll(handles.data(), size, gpus.data()), "joining the ranks");
    std::vector<std::shared_ptr<communicator>> ranks(size);
    for (int rank = 0; rank < size; ++rank)
      ranks[rank] = std::make_shared<nccl_communicator>(handles[rank], rank, size, gpus[rank], patience_seconds);
    return ranks;
  }

  /// Takes over a handle.
  nccl_communicator(ncclComm_t handle, int own_rank, int ranks, int own_gpu, double patience_seconds)
      : communicator(own_rank, ranks, own_gpu), handle_(handle), seconds_(patience_seconds) {}

  /// Nothing is in flight, and unlike ncclCommDestroy this never waits for the other ranks.
  ~nccl_communicator() override { abandon(); }

  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream stream) override {
    require(handle_ != nullptr, error_kind::device_failure, "the ranks fell out of step earlier; start them again");
    check(ncclAllReduce(x, y, count, ncclFloat, ncclSum, handle_, stream), "summing");
  }

  bool is_capturable() const override { return true; }

  void await(gpu::stream stream) override {
    tgraph::detail::await_ranks(seconds_, [&] {
      ncclResult_t status = ncclSuccess;
      check(ncclCommGetAsyncError(handle_, &status), "summing");
      if (status != ncclInProgress) check(status, "summing");
      return cudaStreamQuery(stream) != cudaErrorNotReady;
    });
  }

  void abandon() noexcept override {
    if (handle_ != nullptr) static_cast<void>(ncclCommAbort(std::exchange(handle_, nullptr)));
  }

 private:
  static void check(ncclResult_t status, const char* doing) {
    require(status == ncclSuccess, error_kind::device_failure, "NCCL failed while ", doing, ": ",
            ncclGetErrorString(status));
  }

  ncclComm_t handle_;
  double seconds_;
};

}  // namespace tgraph::gpu
