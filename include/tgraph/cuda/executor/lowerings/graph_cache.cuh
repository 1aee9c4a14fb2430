#pragma once

#include <tgraph/cuda/executor/planning/step_table.hpp>
#include <tgraph/cuda/executor/resources.cuh>
#include <tgraph/plan/report.hpp>

#include <concepts>
#include <cstdint>
#include <vector>

namespace tgraph::gpu::detail {

/// Captures a step as a CUDA graph the second time that its signature is seen, and replays it from then on.
class graph_cache {
 public:
  /// Odd pieces are not captured, and each of the others is a graph. Capturing takes a stream that nobody else uses.
  void run(step_signature signature, int pieces, cudaStream_t stream, cudaStream_t own_stream, step_counts& counts,
           std::invocable<int, cudaStream_t> auto launch_piece) {
    entry& found = find(signature);
    const bool is_repeat = found.signature == signature;
    if (!is_repeat) found = {signature};
    found.last_use = ++clock_;
    if (is_repeat && found.graphs.empty()) {
      std::vector<executable> graphs;
      for (int piece = 0; piece < pieces; piece += 2)
        graphs.push_back(capture(own_stream, [&] { launch_piece(piece, own_stream); }));
      found.graphs = std::move(graphs);
      ++counts.graph_captures;
    }
    for (int piece = 0; piece < pieces; ++piece) {
      if (is_repeat && piece % 2 == 0) {
        check(cudaGraphLaunch(found.graphs[piece / 2].get(), stream), "replaying a graph");
      } else {
        launch_piece(piece, stream);
      }
    }
    counts.graph_replays += is_repeat ? 1 : 0;
  }

 private:
  using executable = owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct entry {
    step_signature signature;
    std::uint64_t last_use = 0;
    std::vector<executable> graphs{};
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
