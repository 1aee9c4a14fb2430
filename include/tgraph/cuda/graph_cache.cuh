#pragma once

#include <tgraph/cuda/resources.cuh>
#include <tgraph/runtime/report.hpp>

#include <concepts>
#include <cstdint>

namespace tgraph::gpu::detail {

/// All that decides which kernels a step launches. Tokens, positions and pages are in device memory.
struct step_signature {
  int tokens = 0;
  int outputs = 0;
  int segments = 0;           ///< Sequences.
  bool keeps_logits = false;  ///< On the device, for sampling.

  friend bool operator==(step_signature, step_signature) = default;
};

/// Captures a step as a CUDA graph the second time that its signature is seen, and replays it from then on.
class graph_cache {
 public:
  void run(step_signature signature, cudaStream_t stream, step_counts& counts, std::invocable auto launch_kernels) {
    entry& found = find(signature);
    const bool is_repeat = found.signature == signature;
    if (!is_repeat) found = {signature};
    found.last_use = ++clock_;
    if (!is_repeat) return launch_kernels();
    if (!found.graph) {
      found.graph = capture(stream, launch_kernels);
      ++counts.graph_captures;
    }
    check(cudaGraphLaunch(found.graph.get(), stream), "replaying a graph");
    ++counts.graph_replays;
  }

 private:
  using executable = owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct entry {
    step_signature signature;
    std::uint64_t last_use = 0;
    executable graph{};
  };

  /// The signature's entry, or else the least recently used.
  entry& find(step_signature signature) {
    entry* oldest = entries_;
    for (entry& each : entries_) {
      if (each.signature == signature) return each;
      if (each.last_use < oldest->last_use) oldest = &each;
    }
    return *oldest;
  }

  /// Thread-local capture lets other threads go on using CUDA.
  static executable capture(cudaStream_t stream, std::invocable auto launch_kernels) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting a graph");
    try {
      launch_kernels();
    } catch (...) {
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) static_cast<void>(cudaGraphDestroy(graph));
      throw;
    }
    check(cudaStreamEndCapture(stream, &graph), "capturing a graph");
    const owned<cudaGraph_t, cudaGraphDestroy> captured(graph);
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiate(&ready, graph), "instantiating a graph");
    return executable(ready);
  }

  entry entries_[32];
  std::uint64_t clock_ = 0;
};

}  // namespace tgraph::gpu::detail
