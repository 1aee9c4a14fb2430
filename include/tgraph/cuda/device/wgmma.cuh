#pragma once

#include <tgraph/cuda/device/dependent_launch.cuh>
#include <tgraph/cuda/device/tiles.cuh>

// Hopper's asynchronous products, which four warps make together. They exist only in code built for sm_90a.
namespace tgraph::gpu::detail {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool has_wgmma = true;
#define TGRAPH_GROUP_ASM(...) asm volatile(__VA_ARGS__)
#else
inline constexpr bool has_wgmma = false;
#define TGRAPH_GROUP_ASM(...)
#endif

/// Describes a right operand in shared memory, made of 8 by 8 matrices of halves.
struct shared_operand {
  std::uint64_t bits;

  /// The distances are between matrices that are neighbours along the summed axis, and along the other.
  static TGRAPH_DEVICE shared_operand plain(const byte* start, word along_sum, word along_result) {
    return {shared_address(start) >> 4 | along_sum << 12 | std::uint64_t{along_result} << 28};
  }

  /// Rows of 128 bytes whose 16-byte pieces are at their index xor the row's, from a multiple of 1024.
  static TGRAPH_DEVICE shared_operand swizzled(const byte* start, word along_result) {
    return {plain(start, 16, along_result).bits | std::uint64_t{1} << 62};
  }

  TGRAPH_DEVICE shared_operand operator+(word bytes) const { return {bits + (bytes >> 4)}; }
};

#define TGRAPH_FOUR(i) "+f"(total[i][0]), "+f"(total[i][1]), "+f"(total[i][2]), "+f"(total[i][3])
#define TGRAPH_SIXTEEN(i) TGRAPH_FOUR(i), TGRAPH_FOUR((i) + 1), TGRAPH_FOUR((i) + 2), TGRAPH_FOUR((i) + 3)

/// Starts `total` (64 by `Columns`) += `a` (64 by 16) times `b`. Each warp's share of `a` and of every eight columns is
/// laid out as for `multiply_add`. `b` is columns by summed values, or the reverse if `Transposed`.
template <int Columns, bool Transposed = false>
TGRAPH_DEVICE void start_product([[maybe_unused]] float (*total)[4], [[maybe_unused]] const uint4& a,
                                 [[maybe_unused]] shared_operand b) {
  static_assert(Columns == 64 || Columns == 128);
  // clang-format off
  if constexpr (Columns == 64) {
    TGRAPH_GROUP_ASM(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,"
        "%27,%28,%29,%30,%31}"
        ", {%32,%33,%34,%35}, %36, 1, 1, 1, %37;"
        : TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b.bits), "n"(int{Transposed}));
  } else {
    TGRAPH_GROUP_ASM(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,"
        "%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,"
        "%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}"
        ", {%64,%65,%66,%67}, %68, 1, 1, 1, %69;"
        : TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4), TGRAPH_SIXTEEN(8), TGRAPH_SIXTEEN(12)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b.bits), "n"(int{Transposed}));
  }
  // clang-format on
}

/// Makes the products that `start` begins, and waits for them. The empty statements keep the compiler from moving
/// other work on their registers in between.
template <int Columns, int Depth, std::invocable Start>
TGRAPH_DEVICE void multiply_as_group(register_tile<float, Columns>& sums, register_tile<__half, Depth>& left,
                                     Start start) {
  auto& total = sums.values;
  const auto pin_totals = [&] {
    TGRAPH_UNROLL
    for (int i = 0; i < Columns / 8; ++i) asm volatile("" : TGRAPH_FOUR(i)::"memory");
  };
  TGRAPH_UNROLL
  for (uint4& each : left.squares) asm volatile("" : "+r"(each.x), "+r"(each.y), "+r"(each.z), "+r"(each.w));
  pin_totals();
  TGRAPH_GROUP_ASM("wgmma.fence.sync.aligned;" :: : "memory");
  start();
  TGRAPH_GROUP_ASM("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" :: : "memory");
  pin_totals();
}

#undef TGRAPH_SIXTEEN
#undef TGRAPH_FOUR

}  // namespace tgraph::gpu::detail
