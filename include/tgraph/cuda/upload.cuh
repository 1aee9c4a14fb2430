#pragma once

#include <tgraph/cuda/resources.cuh>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/tile.hpp>
#include <tgraph/runtime/options.hpp>

#include <span>

namespace tgraph::gpu::detail {

inline std::size_t bytes_on_device(const stored_tensor& matrix) {
  return round_up(formats::tiled_bytes(matrix.format, matrix.rows(), matrix.columns()), 256);
}

/// A block for each tile: x counts along a row, and y down the rows.
template <int> __global__ void pack_tiles(format_id format, formats::tile_source rows, word* tiles) {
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

/// Copies matrices to the card, one after another from `to`, a few megabytes at a time, and packs them into tiles
/// there.
template <int Unused = 0>
void upload_matrices(std::span<const stored_tensor> matrices, byte* to, cudaStream_t stream,
                     const progress_callback& progress) {
  std::size_t piece_bytes = 32 << 20;
  std::size_t total = 0;
  for (const stored_tensor& matrix : matrices) {
    piece_bytes = greater(piece_bytes, matrix.row_bytes() * formats::tile_rows);
    total += matrix.bytes.size();
  }
  const device_bytes staging = allocate_on_device(lesser(piece_bytes, total));

  std::size_t done = 0;
  for (const stored_tensor& matrix : matrices) {
    const int columns = static_cast<int>(matrix.columns());
    const std::int64_t piece_rows =
        lesser<std::size_t>(piece_bytes / matrix.row_bytes() / formats::tile_rows, 65535) * formats::tile_rows;
    for (std::int64_t first = 0; first < matrix.rows(); first += piece_rows) {
      const int rows = static_cast<int>(lesser(piece_rows, matrix.rows() - first));
      const std::size_t bytes = rows * matrix.row_bytes();
      check(cudaMemcpyAsync(staging.get(), matrix.row(first), bytes, cudaMemcpyHostToDevice, stream),
            "copying weights");
      const dim3 tiles(divide_up(columns, formats::tile_columns), divide_up(rows, formats::tile_rows));
      pack_tiles<Unused><<<tiles, 128, 0, stream>>>(
          matrix.format, {staging.get(), matrix.row_bytes(), rows, columns},
          reinterpret_cast<word*>(to + formats::tiled_bytes(matrix.format, first, columns)));
      check(cudaGetLastError(), "packing weights");
      if (progress) progress(done += bytes, total);
    }
    to += bytes_on_device(matrix);
  }
  check(cudaStreamSynchronize(stream), "loading weights");
}

#ifdef TGRAPH_WITH_RUNTIME
extern template void upload_matrices<>(std::span<const stored_tensor>, byte*, cudaStream_t, const progress_callback&);
#endif

}  // namespace tgraph::gpu::detail
