#pragma once

#include <tgraph/cuda/executor/memory/upload.cuh>

#include <cmath>

// Tensor cores take weights as halves, and F32, BF16 and FP8 have more range than those. So each such matrix is divided
// by a power of two, its *unit*, by which its products are multiplied again. BF16 then fits F16 exactly, down to 2^-27
// of the matrix's largest value, and is kept as that.
namespace tgraph::gpu::detail {

/// The words of a matrix's tiles that decide its range.
struct ranged_words {
  using fp8_tile = formats::tile<formats::fp8>;

  format_id format;
  word* tiles;
  std::size_t bytes;

  TGRAPH_DEVICE void for_each(std::invocable<word&> auto visit) const {
    const bool has_scales = format == format_id::fp8;
    const std::size_t count = has_scales ? bytes / fp8_tile::bytes * 32 : bytes / 4;
    for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += std::size_t{gridDim.x} * blockDim.x)
      visit(tiles[has_scales ? (i / 32 * fp8_tile::bytes + fp8_tile::scales_offset) / 4 + i % 32 : i]);
  }
};

/// Raises `largest` to the bits of the largest finite magnitude.
template <int = 0> __global__ void measure_range(ranged_words matrix, word* largest) {
  word own = 0;
  const auto add = [&](float value) { own = isfinite(value) ? max(own, __float_as_uint(fabsf(value))) : own; };
  matrix.for_each([&](word bits) {
    if (matrix.format != format_id::bf16)
      return add(__uint_as_float(bits) * (matrix.format == format_id::fp8 ? formats::largest_e4m3 : 1));
    add(unpack_bfloats(bits).x);
    add(unpack_bfloats(bits).y);
  });
  own = __reduce_max_sync(all_lanes, own);
  if (threadIdx.x % 32 == 0) atomicMax(largest, own);
}

template <int = 0> __global__ void scale_matrix(ranged_words matrix, float factor) {
  matrix.for_each([&](word& bits) {
    if (matrix.format == format_id::bf16) {
      bits = pack_halves(unpack_bfloats(bits).x * factor, unpack_bfloats(bits).y * factor);
    } else {
      constexpr float least_scale = 0x1p-60F;  // A direct matmul divides its sums by the scales.
      const float scaled = __uint_as_float(bits) * factor;
      bits = __float_as_uint(matrix.format == format_id::fp8 && fabsf(scaled) < least_scale ? least_scale : scaled);
    }
  });
}

/// Scales the tiles of a matrix that has been uploaded, and returns its unit.
inline float fit_to_halves(const stored_tensor& matrix, byte* tiles, const upload_route& route) {
  using enum format_id;
  if (matrix.format != f32 && matrix.format != bf16 && matrix.format != fp8) return 1;
  const ranged_words words{matrix.format, reinterpret_cast<word*>(tiles),
                           formats::tiled_bytes(matrix.format, matrix.rows(), matrix.columns())};
  const auto blocks = static_cast<unsigned>(lesser<std::size_t>(divide_up(words.bytes, 4096), 4096));
  check(cudaMemsetAsync(route.on_device, 0, sizeof(word), route.stream), "measuring weights");
  measure_range<><<<blocks, 256, 0, route.stream>>>(words, reinterpret_cast<word*>(route.on_device));
  check(cudaMemcpyAsync(route.pinned, route.on_device, sizeof(word), cudaMemcpyDeviceToHost, route.stream),
        "measuring weights");
  check(cudaStreamSynchronize(route.stream), "measuring weights");

  constexpr int top_exponent = 10;  // A rotation may make a value 16 times as large.
  const auto largest = read_unaligned<float>(route.pinned);
  const int exponent = largest == 0 ? 0 : greater(std::ilogb(largest) - top_exponent, -64);
  scale_matrix<><<<blocks, 256, 0, route.stream>>>(words, std::ldexp(1.0F, -exponent));
  check(cudaGetLastError(), "scaling weights");
  return std::ldexp(1.0F, exponent);
}

}  // namespace tgraph::gpu::detail
