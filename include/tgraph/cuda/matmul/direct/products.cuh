#pragma once

#include <tgraph/cuda/device/line_products.cuh>
#include <tgraph/cuda/matmul/direct/ring.cuh>

// The warps that multiply in a direct matmul. Tokens are the rows of their tiles, and the weights' rows the columns.
namespace tgraph::gpu::detail {

/// Where a warp's sums lie in a task. With wgmma it has 16 tokens of every panel. Otherwise it has 32 tokens of half of
/// them, so that what it loads serves two products.
struct sums_layout {
  int warp;

  /// Of the 16 by 16 that starts at group `2 * square`.
  TGRAPH_DEVICE int token(int square) const { return has_wgmma ? 16 * warp : 32 * (warp % 4) + square / 8 * 16; }
  TGRAPH_DEVICE int panel(int square) const { return has_wgmma ? square : warp / 4 * 8 + square % 8; }

  /// Of the warps that multiply together.
  TGRAPH_DEVICE int first_token() const { return has_wgmma ? warp / 4 * 64 : token(0); }

  /// Waits until no warp reads this one's inputs, and returns where 16 tokens' lines are that it may overwrite.
  TGRAPH_DEVICE byte* take_inputs(byte* all) const {
    sync_at_barrier(1 + first_token() / 32, has_wgmma ? 128 : 64);
    return all + token(warp / 4 * 8) * matmul_input::line_bytes;
  }
};

template <element_type Type, int Panels> class direct_products {
 public:
  TGRAPH_DEVICE direct_products(direct_ring& ring, sums_layout layout, line_sums& sums)
      : ring_(ring), layout_(layout), sums_(sums) {}

  /// Calls `near_end()` some lines before the last, and the warps in turn, or their reads would hold up the copies.
  /// Returns the last one's buffer, which it has not released.
  TGRAPH_DEVICE int run(int lines, std::invocable auto near_end) {
    const int near = lesser(lines, 6 + layout_.warp * lesser(3, lines / 8));
    int earlier = none;  // A buffer whose products may still be running.
    pin(sums_);
    TGRAPH_ROLLED
    do {  // A loop that may not run at all makes ptxas wait for each wgmma.
      ring_.wait_until_full();
      has_wgmma ? start_as_group() : multiply_alone();
      if (lines == near) near_end();
      const int2 changes = *reinterpret_cast<const int2*>(ring_.control_of(ring_.buffer).changes_units);
      wait_for_batches<1>();
      if (earlier != none) ring_.release(earlier);
      earlier = ring_.buffer;
      const bool is_scaled = Type == element_type::e4m3 && uniform(changes.x | changes.y) != 0;
      if constexpr (has_wgmma && Type == element_type::e4m3) add_e4m3();
      if (lines > 1 && (is_scaled || !has_wgmma)) {
        finish(earlier, is_scaled);
        ring_.release(earlier);
        earlier = none;
      }
      ring_.advance();
    } while (--lines > 0);
    finish(earlier, Type != element_type::halves);
    return earlier;
  }

 private:
  static constexpr int e4m3_panels =
      Panels > 8 ? Panels / 2 : Panels;  ///< That have registers for their terms at once.

  TGRAPH_DEVICE void finish(int buffer, bool is_scaled) {
    wait_for_batches<0>();
    pin(sums_);
    TGRAPH_UNROLL
    for (int square = 0; square < Panels && is_scaled; ++square) {
      const float4 by =
          *reinterpret_cast<const float4*>(ring_.control_of(buffer).ratios[layout_.panel(square)][threadIdx.x % 4]);
      if constexpr (Type == element_type::integers) {
        sums_.convert_integers(2 * square);
        sums_.convert_integers(2 * square + 1);
      }
      sums_.scale(2 * square, by.x, by.z);
      sums_.scale(2 * square + 1, by.y, by.w);
    }
    pin(sums_);
    if constexpr (!has_wgmma) fence_async_proxy();  // The next copy must not overtake the loads.
  }

  /// In FP8, only for some panels from `first`.
  TGRAPH_DEVICE void start_as_group(int first = 0) {
    const auto inputs = shared_operand::swizzled(ring_.inputs() + layout_.first_token() * 128, 1024);
    const auto weights = shared_operand::swizzled(ring_.weights(), 1024) + first * formats::slab_bytes;
    if constexpr (Type == element_type::e4m3) pin(terms_);
    start_batch([&] {
      TGRAPH_UNROLL
      for (int along = 0; along < 128; along += 32) {
        if constexpr (Type != element_type::e4m3) {
          start_product<Type, 16 * Panels>(sums_, inputs + along, weights + along);
        } else if (along == 0) {
          start_e4m3_product<16 * e4m3_panels, false>(terms_, inputs, weights);
        } else {
          start_e4m3_product<16 * e4m3_panels, true>(terms_, inputs + along, weights + along);
        }
      }
    });
  }

  /// Tensor cores cut their sums of FP8 to 14 bits at each step, which over a whole row costs as much as rounding the
  /// inputs does. So they sum only a line. While that is added, the other group of warps has them.
  TGRAPH_DEVICE void add_e4m3() {
    TGRAPH_UNROLL
    for (int first = 0; first < Panels; first += e4m3_panels) {
      if (first > 0) start_as_group(first);
      wait_for_batches<0>();
      pin(terms_);
      TGRAPH_UNROLL
      for (int group = 0; group < 2 * e4m3_panels; ++group) sums_.add(2 * first + group, terms_, group);
      pin(sums_);
    }
  }

  TGRAPH_DEVICE void multiply_alone() {
    const int lane = threadIdx.x % 32;
    TGRAPH_ROLLED
    for (int along = 0; along < 128; along += 32) {
      const byte* inputs =
          ring_.inputs() + layout_.token(0) * 128 + formats::slab_offset(lane % 16, along + (lane & 16));
      const byte* weights = ring_.weights() + formats::slab_offset(lane / 16 * 8 + lane % 8, along + (lane & 8) * 2);
      const uint4 left[] = {load_matrices(inputs), load_matrices(inputs + formats::slab_bytes)};
      TGRAPH_UNROLL
      for (int square = 0; square < 8; ++square) {
        const uint4 right = load_matrices(weights + layout_.panel(square) * formats::slab_bytes);
        TGRAPH_UNROLL
        for (int late = 0; late < 2; ++late) {
          add_product(16 * late + 2 * square, left[late], right.x, right.y);
          add_product(16 * late + 2 * square + 1, left[late], right.z, right.w);
        }
      }
    }
  }

  TGRAPH_DEVICE void add_product(int group, uint4 left, word right_low, word right_high) {
    if constexpr (Type != element_type::e4m3) return multiply_add<Type>(sums_, group, left, right_low, right_high);
    group_sums<1> terms{};
    multiply_add<Type>(terms, 0, left, right_low, right_high);
    sums_.add(group, terms, 0);
  }

  direct_ring& ring_;
  sums_layout layout_;
  line_sums& sums_;
  group_sums<16> terms_{};
};

/// A task's products, by the loop for its elements and width. Returns a buffer that is still to be released.
TGRAPH_DEVICE int multiply_lines(const direct_matmul& plan, direct_ring& ring, sums_layout layout, line_sums& sums,
                                 std::invocable auto near_end) {
  int held = 0;
  const auto of_type = [&]<element_type Type>() TGRAPH_INLINE {
    const auto attempt = [&]<int Panels>() TGRAPH_INLINE {
      if constexpr (has_wgmma || Panels == direct_matmul::most_panels) {
        if (has_wgmma && plan.panels != Panels) return false;
        held = direct_products<Type, Panels>(ring, layout, sums).run(plan.lines, near_end);
        return true;
      }
      return false;
    };
    const bool is_known = [&]<int... Panels>(std::integer_sequence<int, Panels...>) TGRAPH_INLINE {
      return (attempt.template operator()<Panels>() || ...);
    }(direct_matmul::widths{});
    __builtin_assume(is_known);
    return held;
  };
  using enum element_type;
  if (plan.elements == halves) return of_type.template operator()<halves>();
  if (plan.elements == e4m3) return of_type.template operator()<e4m3>();
  return of_type.template operator()<integers>();
}

}  // namespace tgraph::gpu::detail
