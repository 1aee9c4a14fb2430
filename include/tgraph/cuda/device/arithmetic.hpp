#pragma once

#include <tgraph/base/portability.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <cstdint>

/// Marks code for kernels. In a .hpp file, the host's tests call it too.
#ifdef __CUDACC__
#define TGRAPH_DEVICE __device__ __forceinline__
#else
#define TGRAPH_DEVICE inline
#endif

/// For large lambdas. A real call would put all that they capture into local memory.
#define TGRAPH_INLINE __attribute__((always_inline))

// Arithmetic for both kernels and the host code that plans them.
namespace tgraph::gpu::detail {

using namespace tgraph::detail;  // NOLINT(google-build-using-namespace)
using word = std::uint32_t;

TGRAPH_HOST_DEVICE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

TGRAPH_HOST_DEVICE float power_of_two(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

/// `a / b` for `a` from 0 to 2^21, in a third of the time.
TGRAPH_HOST_DEVICE int small_quotient(int a, int b) {
#ifdef __CUDA_ARCH__
  return static_cast<int>((static_cast<float>(a) + 0.5F) * reciprocal(static_cast<float>(b)));
#else
  return a / b;
#endif
}

}  // namespace tgraph::gpu::detail
