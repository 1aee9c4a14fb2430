#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/split/rendezvous.hpp>

#include <mpi.h>

#include <cstring>
#include <memory>
#include <vector>

// Link tgraph::mpi. The program starts and ends MPI itself, and destroys its models in between.
namespace tgraph {

namespace detail {

inline void check_mpi(int status, const char* doing) {
  if (status == MPI_SUCCESS) return;
  char message[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, message, &length);
  fail(error_kind::device_failure, "MPI failed while ", doing, ": ", static_cast<const char*>(message));
}

inline int ask_mpi(int (*question)(MPI_Comm, int*), MPI_Comm processes) {
  int answer = 0;
  MPI_Initialized(&answer);
  require(answer != 0, "MPI has not been initialised");
  check_mpi(question(processes, &answer), "counting the ranks");
  return answer;
}

}  // namespace detail

namespace cpu {

/// A rank for each process. MPI is called only from the thread that feeds the model.
class mpi_communicator final : public communicator {
 public:
  explicit mpi_communicator(MPI_Comm processes, double patience_seconds = usual_patience_seconds)
      : communicator(tgraph::detail::ask_mpi(MPI_Comm_rank, processes),
                     tgraph::detail::ask_mpi(MPI_Comm_size, processes)),
        seconds_(patience_seconds) {
    tgraph::detail::check_mpi(MPI_Comm_dup(processes, &own_), "joining the ranks");
    MPI_Comm_set_errhandler(own_, MPI_ERRORS_RETURN);
  }

  ~mpi_communicator() override {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended != 0) return;
    // A reduction cannot be cancelled, so one that was given up keeps its memory.
    if (request_ != MPI_REQUEST_NULL) static_cast<void>(sums_.release());
    if (!has_failed_) MPI_Comm_free(&own_);
  }

  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream /*stream*/) override {
    using tgraph::detail::check_mpi;
    require(!has_failed_ && request_ == MPI_REQUEST_NULL, error_kind::device_failure,
            "the ranks fell out of step earlier; start them again");
    for (std::size_t first = 0; first < count; first += at_once) {
      const std::size_t length = tgraph::detail::lesser(at_once, count - first);
      std::memcpy(sums_.get(), x + first, length * sizeof(float));
      check_mpi(
          MPI_Iallreduce(MPI_IN_PLACE, sums_.get(), static_cast<int>(length), MPI_FLOAT, MPI_SUM, own_, &request_),
          "summing");
      tgraph::detail::await_ranks(seconds_, [&] {
        int is_done = 0;
        check_mpi(MPI_Test(&request_, &is_done, MPI_STATUS_IGNORE), "summing");
        return is_done != 0;
      });
      std::memcpy(y + first, sums_.get(), length * sizeof(float));
    }
  }

  void abandon() noexcept override { has_failed_ = true; }

 private:
  static constexpr std::size_t at_once = 1 << 20;

  double seconds_;
  std::unique_ptr<float[]> sums_ = std::make_unique<float[]>(at_once);
  MPI_Comm own_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool has_failed_ = false;
};

}  // namespace cpu
}  // namespace tgraph
