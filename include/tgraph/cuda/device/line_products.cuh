#pragma once

#include <tgraph/cuda/device/element_type.hpp>
#include <tgraph/cuda/device/wgmma.cuh>

// Products of 32 bytes of each row, whatever their elements are.
namespace tgraph::gpu::detail {

/// Accumulators for groups of eight columns. They hold the bits of floats, or of integers while those are summed.
template <int Groups> struct group_sums {
  word bits[Groups][4];

  TGRAPH_DEVICE float operator()(int group, int i) const { return __uint_as_float(bits[group][i]); }

  TGRAPH_DEVICE void scale(int group, float even, float odd) {
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) bits[group][i] = __float_as_uint((*this)(group, i) * (i % 2 == 0 ? even : odd));
  }

  /// Adds one of another's groups.
  template <int Others> TGRAPH_DEVICE void add(int group, const group_sums<Others>& terms, int from) {
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) bits[group][i] = __float_as_uint((*this)(group, i) + terms(from, i));
  }

  TGRAPH_DEVICE void convert_integers(int group) {
    TGRAPH_UNROLL
    for (word& each : bits[group]) each = __float_as_uint(static_cast<float>(static_cast<int>(each)));
  }
};

using line_sums = group_sums<32>;

// clang-format off
#define TGRAPH_FOUR(i) "+r"(total.bits[i][0]), "+r"(total.bits[i][1]), "+r"(total.bits[i][2]), "+r"(total.bits[i][3])
#define TGRAPH_SIXTEEN(i) TGRAPH_FOUR(i), TGRAPH_FOUR((i) + 1), TGRAPH_FOUR((i) + 2), TGRAPH_FOUR((i) + 3)
#define TGRAPH_SUMS_21 TGRAPH_SUMS_18 ",%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83"
#define TGRAPH_SUMS_24 TGRAPH_SUMS_21 ",%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define TGRAPH_SUMS_28 TGRAPH_SUMS_24 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define TGRAPH_SUMS_32 TGRAPH_SUMS_28 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define TGRAPH_GROUP_PRODUCT(groups, shape, options)                                                          \
  TGRAPH_GROUP_ASM("{.reg .b64 a, b; mov.b64 a, {%128,%129}; mov.b64 b, {%130,%131}; "                        \
                   "wgmma.mma_async.sync.aligned.m64n" shape " {" TGRAPH_SUMS_##groups "}, a, b, " options ";}" \
                   : TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4), TGRAPH_SIXTEEN(8), TGRAPH_SIXTEEN(12),             \
                     TGRAPH_SIXTEEN(16), TGRAPH_SIXTEEN(20), TGRAPH_SIXTEEN(24), TGRAPH_SIXTEEN(28)           \
                   : "r"(a.low), "r"(a.high), "r"(b.low), "r"(b.high))
#define TGRAPH_WIDTH(groups, columns)                                          \
  if constexpr (Columns == (columns) && Type == element_type::halves)          \
    TGRAPH_GROUP_PRODUCT(groups, #columns "k16.f32.f16.f16", "1, 1, 1, 0, 0"); \
  if constexpr (Columns == (columns) && Type == element_type::integers)        \
    TGRAPH_GROUP_PRODUCT(groups, #columns "k32.s32.s8.s8", "1")

/// Starts `total` (64 by `Columns`) += `a` times the transpose of `b`.
template <element_type Type, int Columns>
TGRAPH_DEVICE void start_product([[maybe_unused]] line_sums& total, [[maybe_unused]] shared_operand a,
                                 [[maybe_unused]] shared_operand b) {
  static_assert((Columns % 64 == 0 || Columns == 224) && Type != element_type::e4m3);
  TGRAPH_WIDTH(8, 64); TGRAPH_WIDTH(16, 128); TGRAPH_WIDTH(24, 192); TGRAPH_WIDTH(28, 224); TGRAPH_WIDTH(32, 256);
}

#define TGRAPH_E4M3_PRODUCT(groups, columns)                                                                          \
  if constexpr (Columns == (columns))                                                                                 \
    TGRAPH_GROUP_ASM("{.reg .b64 a, b; mov.b64 a, {%64,%65}; mov.b64 b, {%66,%67}; wgmma.mma_async.sync.aligned.m64n" \
                     #columns "k32.f32.e4m3.e4m3 {" TGRAPH_SUMS_##groups "}, a, b, %68, 1, 1;}"                       \
                     : TGRAPH_SIXTEEN(0), TGRAPH_SIXTEEN(4), TGRAPH_SIXTEEN(8), TGRAPH_SIXTEEN(12)                    \
                     : "r"(a.low), "r"(a.high), "r"(b.low), "r"(b.high), "n"(int{Adds}))

/// The same in E4M3. Unless it `Adds`, what was there is dropped.
template <int Columns, bool Adds>
TGRAPH_DEVICE void start_e4m3_product([[maybe_unused]] group_sums<16>& total, [[maybe_unused]] shared_operand a,
                                      [[maybe_unused]] shared_operand b) {
  static_assert(Columns == 64 || Columns == 96 || Columns == 112 || Columns == 128);
  TGRAPH_E4M3_PRODUCT(8, 64); TGRAPH_E4M3_PRODUCT(12, 96); TGRAPH_E4M3_PRODUCT(14, 112); TGRAPH_E4M3_PRODUCT(16, 128);
}

#define TGRAPH_WARP_PRODUCT(shape)                                                                  \
  asm("mma.sync.aligned.m16n8" shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"       \
      : TGRAPH_FOUR(group) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high))
// clang-format on

/// One warp's product of 16 by 8. GPUs before sm_89 have none of E4M3, and the host never asks them for it.
template <element_type Type, int Groups>
TGRAPH_DEVICE void multiply_add(group_sums<Groups>& total, int group, uint4 a, word b_low, word b_high) {
  if constexpr (Type == element_type::halves) TGRAPH_WARP_PRODUCT("k16.row.col.f32.f16.f16.f32");
  if constexpr (Type == element_type::integers) TGRAPH_WARP_PRODUCT("k32.row.col.s32.s8.s8.s32");
#if __CUDA_ARCH__ >= 890
  if constexpr (Type == element_type::e4m3) TGRAPH_WARP_PRODUCT("k32.row.col.f32.e4m3.e4m3.f32");
#endif
}

template <int Groups> TGRAPH_DEVICE void pin(group_sums<Groups>& total) {
  TGRAPH_UNROLL
  for (int i = 0; i < Groups; i += 4) asm volatile("" : TGRAPH_SIXTEEN(i)::"memory");
}

#undef TGRAPH_WARP_PRODUCT
#undef TGRAPH_E4M3_PRODUCT
#undef TGRAPH_WIDTH
#undef TGRAPH_GROUP_PRODUCT
#undef TGRAPH_SIXTEEN
#undef TGRAPH_FOUR

}  // namespace tgraph::gpu::detail
