#pragma once

#include <tgraph/cuda/device/warp.cuh>

// The tensor-core instructions of every supported GPU.
namespace tgraph::gpu::detail {

/// `total` (16 by 8) += `a` (16 by 16 halves) times `b` (16 by 8 halves).
TGRAPH_DEVICE void multiply_add(float (&total)[4], uint4 a, word b_low, word b_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(total[0]), "+f"(total[1]), "+f"(total[2]), "+f"(total[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

/// The same product alone, as pairs of halves: the upper row's, and the lower's.
TGRAPH_DEVICE uint2 multiply_in_halves(uint4 a, word b_low, word b_high) {
  uint2 product;
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%8,%8};"
      : "=r"(product.x), "=r"(product.y)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high), "r"(0));
  return product;
}

/// Four 8 by 8 matrices of halves from shared memory. Lane `8 * m + r` names row `r` of matrix `m`.
template <bool Transposed = false> TGRAPH_DEVICE uint4 load_matrices(const byte* row) {
  uint4 m;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(shared_address(row))
                 : "memory");
  }
  return m;
}

TGRAPH_DEVICE word transpose_matrix(word halves) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(halves));
  return halves;
}

}  // namespace tgraph::gpu::detail
