#pragma once

#include <tgraph/split/mpi.hpp>
#include <tgraph/split/nccl.hpp>

namespace tgraph::gpu {

/// Starts an NCCL rank in each process. Those of a host take its GPUs in turn, and each makes its GPU current.
inline std::shared_ptr<communicator> join_over_mpi(MPI_Comm processes,
                                                   double patience_seconds = usual_patience_seconds) {
  using tgraph::detail::ask_mpi, tgraph::detail::check_mpi;
  const int rank = ask_mpi(MPI_Comm_rank, processes);
  MPI_Comm host = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(processes, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host),
            "finding this host's ranks");
  const int place = ask_mpi(MPI_Comm_rank, host);
  MPI_Comm_free(&host);
  int gpus = 0;
  int has_gpu = cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0 && cudaSetDevice(place % gpus) == cudaSuccess;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &has_gpu, 1, MPI_INT, MPI_MIN, processes), "counting the GPUs");
  require(has_gpu != 0, error_kind::device_failure, "one of the processes has no usable NVIDIA GPU");
  ncclUniqueId id = rank == 0 ? nccl_communicator::make_id() : ncclUniqueId{};
  check_mpi(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, processes), "sending NCCL's id");
  return nccl_communicator::join(id, rank, ask_mpi(MPI_Comm_size, processes), patience_seconds);
}

}  // namespace tgraph::gpu
