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
#define TGRAPH_GROUP_ASM(...) static_cast<void>(0)
#endif

/// Groups of four warps trade registers, so that each of their threads has `Count`.
template <int Count> TGRAPH_DEVICE void take_registers() {
  TGRAPH_GROUP_ASM("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count> TGRAPH_DEVICE void give_up_registers() {
  TGRAPH_GROUP_ASM("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Describes an operand in shared memory, made of 8 by 8 matrices of halves. Its halves are joined only in the
/// instruction, or each step to the next operand would be a 64-bit addition.
struct shared_operand {
  word low;
  word high;

  /// The distances are between matrices that are neighbours along the summed axis, and along the other.
  static TGRAPH_DEVICE shared_operand plain(const byte* start, word along_sum, word along_result) {
    return {shared_address(start) >> 4 | along_sum << 12, along_result >> 4};
  }

  /// Rows of 128 bytes whose 16-byte pieces are at their index xor the row's, from a multiple of 1024.
  static TGRAPH_DEVICE shared_operand swizzled(const byte* start, word along_result) {
    return {plain(start, 16, along_result).low, along_result >> 4 | 1U << 30};
  }

  TGRAPH_DEVICE shared_operand operator+(word bytes) const { return {low + (bytes >> 4), high}; }
};

// clang-format off
#define TGRAPH_FOUR(i) "+f"(total[i][0]), "+f"(total[i][1]), "+f"(total[i][2]), "+f"(total[i][3])
#define TGRAPH_SIXTEEN(i) TGRAPH_FOUR(i), TGRAPH_FOUR((i) + 1), TGRAPH_FOUR((i) + 2), TGRAPH_FOUR((i) + 3)

// The sums of so many groups of eight columns.
#define TGRAPH_SUMS_1 "%0,%1,%2,%3"
#define TGRAPH_SUMS_2 TGRAPH_SUMS_1 ",%4,%5,%6,%7"
#define TGRAPH_SUMS_3 TGRAPH_SUMS_2 ",%8,%9,%10,%11"
#define TGRAPH_SUMS_4 TGRAPH_SUMS_3 ",%12,%13,%14,%15"
#define TGRAPH_SUMS_5 TGRAPH_SUMS_4 ",%16,%17,%18,%19"
#define TGRAPH_SUMS_6 TGRAPH_SUMS_5 ",%20,%21,%22,%23"
#define TGRAPH_SUMS_7 TGRAPH_SUMS_6 ",%24,%25,%26,%27"
#define TGRAPH_SUMS_8 TGRAPH_SUMS_7 ",%28,%29,%30,%31"
#define TGRAPH_SUMS_9 TGRAPH_SUMS_8 ",%32,%33,%34,%35"
#define TGRAPH_SUMS_10 TGRAPH_SUMS_9 ",%36,%37,%38,%39"
#define TGRAPH_SUMS_11 TGRAPH_SUMS_10 ",%40,%41,%42,%43"
#define TGRAPH_SUMS_12 TGRAPH_SUMS_11 ",%44,%45,%46,%47"
#define TGRAPH_SUMS_13 TGRAPH_SUMS_12 ",%48,%49,%50,%51"
#define TGRAPH_SUMS_14 TGRAPH_SUMS_13 ",%52,%53,%54,%55"
#define TGRAPH_SUMS_15 TGRAPH_SUMS_14 ",%56,%57,%58,%59"
#define TGRAPH_SUMS_16 TGRAPH_SUMS_15 ",%60,%61,%62,%63"
#define TGRAPH_SUMS_17 TGRAPH_SUMS_16 ",%64,%65,%66,%67"
#define TGRAPH_SUMS_18 TGRAPH_SUMS_17 ",%68,%69,%70,%71"

#define TGRAPH_PRODUCT(groups, columns, left, right, adds, transposed, ...)                                              \
  if constexpr (Columns == (columns))                                                                              \
    TGRAPH_GROUP_ASM("{.reg .b64 b; mov.b64 b, " right "; wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" \
                     TGRAPH_SUMS_##groups "}, " left ", b, " adds ", 1, 1, " transposed ";}"                        \
                     : __VA_ARGS__                                                                                 \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.low), "r"(b.high), "n"(int{Adds}), "n"(int{Transposed}))
#define TGRAPH_NARROW(groups, columns) \
  TGRAPH_PRODUCT(groups, columns, "{%32,%33,%34,%35}", "{%36,%37}", "%38", "%39", TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4))
#define TGRAPH_WIDE(groups, columns)                                                                        \
  TGRAPH_PRODUCT(groups, columns, "{%64,%65,%66,%67}", "{%68,%69}", "%70", "%71", TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4), \
                 TGRAPH_SIXTEEN(8), TGRAPH_SIXTEEN(12))
#define TGRAPH_WIDEST(groups, columns)                                                                      \
  TGRAPH_PRODUCT(groups, columns, "{%72,%73,%74,%75}", "{%76,%77}", "%78", "%79", TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4), \
                 TGRAPH_SIXTEEN(8), TGRAPH_SIXTEEN(12), TGRAPH_FOUR(16), TGRAPH_FOUR(17))

/// The columns of sums that a product of so many names in its instruction.
TGRAPH_HOST_DEVICE constexpr int room_for(int columns) { return columns <= 128 ? round_up(columns, 64) : 144; }

/// Starts `total` (64 by `Columns`) += `a` (64 by 16) times `b`. Each warp's share of `a` and of every eight columns is
/// laid out as for `multiply_add`. `b` is columns by summed values, or the reverse if `Transposed`. `total` has
/// `room_for` them. Unless it `Adds`, what was there is dropped.
template <int Columns, bool Transposed = false, bool Adds = true>
TGRAPH_DEVICE void start_product([[maybe_unused]] float (*total)[4], [[maybe_unused]] const uint4& a,
                                 [[maybe_unused]] shared_operand b) {
  static_assert(Columns % 8 == 0 && Columns <= 144);
  TGRAPH_NARROW(1, 8); TGRAPH_NARROW(2, 16); TGRAPH_NARROW(3, 24); TGRAPH_NARROW(4, 32);
  TGRAPH_NARROW(5, 40); TGRAPH_NARROW(6, 48); TGRAPH_NARROW(7, 56); TGRAPH_NARROW(8, 64);
  TGRAPH_WIDE(9, 72); TGRAPH_WIDE(10, 80); TGRAPH_WIDE(11, 88); TGRAPH_WIDE(12, 96);
  TGRAPH_WIDE(13, 104); TGRAPH_WIDE(14, 112); TGRAPH_WIDE(15, 120); TGRAPH_WIDE(16, 128);
  TGRAPH_WIDEST(17, 136); TGRAPH_WIDEST(18, 144);
}

/// The same for 64 columns, with `a` in shared memory.
TGRAPH_DEVICE void start_product([[maybe_unused]] float (*total)[4], [[maybe_unused]] shared_operand a,
                                 [[maybe_unused]] shared_operand b) {
  TGRAPH_GROUP_ASM("{.reg .b64 a, b; mov.b64 a, {%32,%33}; mov.b64 b, {%34,%35}; "
                   "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" TGRAPH_SUMS_8 "}, a, b, 1, 1, 1, 0, 0;}"
                   : TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4) : "r"(a.low), "r"(a.high), "r"(b.low), "r"(b.high));
}

// clang-format on

// These empty statements keep the compiler from moving other work on the registers in between the products.
TGRAPH_DEVICE void pin(uint4& left) { asm volatile("" : "+r"(left.x), "+r"(left.y), "+r"(left.z), "+r"(left.w)); }
template <int Columns> TGRAPH_DEVICE void pin(register_tile<__half, Columns>& left) {
  TGRAPH_UNROLL
  for (uint4& each : left.squares) pin(each);
}
template <int Columns> TGRAPH_DEVICE void pin(register_tile<float, Columns>& sums) {
  auto& total = sums.values;
  TGRAPH_UNROLL
  for (int i = 0; i < Columns / 8; ++i) asm volatile("" : TGRAPH_FOUR(i)::"memory");
}

TGRAPH_DEVICE void start_batch(std::invocable auto start) {
  TGRAPH_GROUP_ASM("wgmma.fence.sync.aligned;" :: : "memory");
  start();
  TGRAPH_GROUP_ASM("wgmma.commit_group.sync.aligned;" :: : "memory");
}

template <int MayRemain> TGRAPH_DEVICE void wait_for_batches() {
  TGRAPH_GROUP_ASM("wgmma.wait_group.sync.aligned %0;" ::"n"(MayRemain) : "memory");
}

/// Makes the products that `start` begins, and waits for them.
template <int Columns, int Depth>
TGRAPH_DEVICE void multiply_as_group(register_tile<float, Columns>& sums, register_tile<__half, Depth>& left,
                                     std::invocable auto start, std::invocable auto... meanwhile) {
  pin(left);
  pin(sums);
  start_batch(start);
  (meanwhile(), ...);
  wait_for_batches<0>();
  pin(sums);
}

/// Calls `start(step, make_left(step))` for each step. A batch of left operands is made while the one before is in use.
template <int Steps, int Batch, int Columns>
TGRAPH_DEVICE void multiply_in_batches(register_tile<float, Columns>& sums, std::invocable<int> auto make_left,
                                       std::invocable<int, uint4> auto start) {
  pin(sums);
  TGRAPH_UNROLL
  for (int first = 0; first < Steps; first += Batch) {
    uint4 left[Batch];
    TGRAPH_UNROLL
    for (int i = 0; i < Batch; ++i) pin(left[i] = make_left(first + i));
    start_batch([&] {
      TGRAPH_UNROLL
      for (int i = 0; i < Batch; ++i) start(first + i, left[i]);
    });
    first + Batch < Steps ? wait_for_batches<1>() : wait_for_batches<0>();
  }
  pin(sums);
}

#undef TGRAPH_WIDEST
#undef TGRAPH_WIDE
#undef TGRAPH_NARROW
#undef TGRAPH_PRODUCT
#undef TGRAPH_SIXTEEN
#undef TGRAPH_FOUR

}  // namespace tgraph::gpu::detail
