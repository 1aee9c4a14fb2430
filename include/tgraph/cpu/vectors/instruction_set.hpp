#pragma once

// The CPU's inner loops are written once, in terms of the vectors in this folder. A compiler takes the instructions
// that a function may use from an attribute, which cannot depend on a template parameter. So a file of such loops is
// included once in each set's namespace, with TGRAPH_VECTOR as that set's attribute.

#ifdef __x86_64__
#include <immintrin.h>
#define TGRAPH_AVX2 __attribute__((target("avx2,fma,f16c")))
#define TGRAPH_AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")))
#define TGRAPH_AVX512_VNNI __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#endif

/// For a function whose arguments are constants where it is called.
#define TGRAPH_FOLDED inline __attribute__((always_inline))

/// For a loop whose arrays must stay in registers. nvcc does not know the pragma, and leaves that to -O3.
#ifdef __CUDACC__
#define TGRAPH_IN_REGISTERS
#else
#define TGRAPH_IN_REGISTERS _Pragma("GCC unroll 16")
#endif

namespace tgraph::cpu::detail {

/// Each has all that the one before has.
enum class instruction_set { portable, avx2, avx512, avx512_vnni };

/// Chosen at run time, so that one binary suits every x86-64 machine.
inline instruction_set best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return __builtin_cpu_supports("avx512vnni") ? instruction_set::avx512_vnni : instruction_set::avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))  // Every such processor has F16C.
    return instruction_set::avx2;
#endif
  return instruction_set::portable;
}

}  // namespace tgraph::cpu::detail
