#pragma once

#include <tgraph/base/thread_pool.hpp>
#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/cuda/executor/planning/memory_layout.hpp>
#include <tgraph/cuda/executor/resources.cuh>

#include <cstring>
#include <functional>
#include <span>

namespace tgraph::gpu::detail {

/// A block for each tile: x counts along a row, and y down the rows.
template <int = 0> __global__ void pack_tiles(format_id format, formats::tile_source rows, word* tiles) {
  formats::supported::visit(format, [&]<class Format>(Format) {
    using tile = formats::tile<Format>;
    const int row = blockIdx.y * formats::tile_rows;
    const int column = blockIdx.x * formats::tile_columns;
    const formats::tile_source source{rows.block<Format>(row, column), rows.row_bytes, rows.rows - row,
                                      rows.columns - column};
    word* to = tiles + (std::size_t{blockIdx.y} * gridDim.x + blockIdx.x) * (tile::bytes / 4);
    TGRAPH_ROLLED
    for (int index = threadIdx.x; index < tile::bytes / 4; index += blockDim.x) to[index] = tile::pack(source, index);
  });
}

/// Memory that the model has no other use for yet: room for one piece on the GPU, and for two on the host.
struct upload_route {
  std::size_t piece_bytes;
  byte* pinned;
  byte* on_device;
  cudaStream_t stream;
};

/// One thread reads a mapped file several times slower than the bus can carry it.
inline void copy_together(thread_pool& threads, byte* to, const byte* from, std::size_t bytes) {
  auto copy_share = [=, share = divide_up(bytes, threads.size())](int thread) {
    const std::size_t first = lesser(thread * share, bytes);
    std::memcpy(to + first, from + first, lesser(share, bytes - first));
  };
  threads.run(copy_share);
}

/// Copies matrices to the GPU, which packs them into tiles, one after another from `to`. `count` gets each piece's
/// bytes.
inline void upload_matrices(std::span<const stored_tensor> matrices, byte* to, const upload_route& route,
                            const std::function<void(std::size_t)>& count) {
  std::size_t total = 0;
  for (const stored_tensor& matrix : matrices) total += matrix.bytes.size();
  thread_pool threads(total < 64 << 20 ? 1 : lesser(usable_cores(), 8));
  const owned_event sent[] = {make_event(), make_event()};

  int turn = 0;
  for (const stored_tensor& matrix : matrices) {
    const int columns = static_cast<int>(matrix.columns());
    const std::size_t fitting_rows = route.piece_bytes / matrix.row_bytes();
    const std::int64_t piece_rows =
        lesser<std::size_t>(greater<std::size_t>(fitting_rows / formats::tile_rows, 1), 65535) * formats::tile_rows;
    for (std::int64_t first = 0; first < matrix.rows(); first += piece_rows, turn = 1 - turn) {
      const int rows = static_cast<int>(lesser(piece_rows, matrix.rows() - first));
      const std::size_t bytes = rows * matrix.row_bytes();
      byte* pinned = route.pinned + turn * route.piece_bytes;
      check(cudaEventSynchronize(sent[turn].get()), "copying weights");
      copy_together(threads, pinned, matrix.row(first), bytes);
      check(cudaMemcpyAsync(route.on_device, pinned, bytes, cudaMemcpyHostToDevice, route.stream), "copying weights");
      check(cudaEventRecord(sent[turn].get(), route.stream), "copying weights");
      const dim3 tiles(divide_up(columns, formats::tile_columns), divide_up(rows, formats::tile_rows));
      pack_tiles<><<<tiles, 128, 0, route.stream>>>(
          matrix.format, {route.on_device, matrix.row_bytes(), rows, columns},
          reinterpret_cast<word*>(to + formats::tiled_bytes(matrix.format, first, columns)));
      check(cudaGetLastError(), "packing weights");
      count(bytes);
    }
    to += bytes_on_device(matrix);
  }
  check(cudaStreamSynchronize(route.stream), "loading weights");
}

}  // namespace tgraph::gpu::detail
