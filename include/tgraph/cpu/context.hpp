#pragma once

#include <tgraph/base/thread_pool.hpp>
#include <tgraph/plan/operands.hpp>
#include <tgraph/plan/options.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>

namespace tgraph::cpu::detail {

using namespace tgraph::detail;  // NOLINT(google-build-using-namespace)

struct range {
  int begin;
  int end;
};

/// Bytes that a stage may use as it likes.
struct scratch_size {
  std::size_t shared = 0;
  std::size_t each_thread = 0;
};

/// What one thread knows while it runs a stage. The threads meet after every stage.
struct context {
  thread_pool& threads;
  int thread;
  int tokens;
  const step_row* rows;
  const int* page_tables;
  int table_size;
  byte* shared_scratch;
  byte* own_scratch;
  /// Thrown after the step, as the other threads must reach its end. Only thread 0 sets it.
  std::exception_ptr* failure;
  tgraph::prefill_type prefill_type;

  /// This thread's part of `count` equal tasks.
  range share(int count) const {
    const auto boundary = [&](int index) { return static_cast<int>(std::int64_t{count} * index / threads.size()); };
    return {boundary(thread), boundary(thread + 1)};
  }

  const int* pages_of(const step_row& row) const {
    return page_tables + static_cast<std::size_t>(row.sequence) * table_size;
  }
};

/// Each family of ops specialises it as a `stage_body`.
template <operation Op> struct body;

}  // namespace tgraph::cpu::detail
