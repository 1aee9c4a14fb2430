#pragma once

#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/plan/views.hpp>

#include <concepts>

// What a body may ask of the kernel that runs it.
namespace tgraph::gpu::detail {

/// What a warp knows of the token that it works on. It reads activations with `receive` (see loads.cuh).
template <class T>
concept warp_context = requires(const T& context, const output_view& y) {
  { context.lane } -> std::same_as<const int&>;
  { context.token } -> std::same_as<const int&>;
  { context.row() } -> std::same_as<const step_row&>;
  { context.pages() } -> std::same_as<const int*>;
  { context.is_persistent() } -> std::same_as<bool>;  // Then its inputs may still be on their way.
  context.write(y, 0, 0.0F);
  context.publish(y.data, float4{});  // For another block of the same stage.
};

/// A warp that also knows its block's place among those that share the token.
template <class T>
concept grid_context = warp_context<T> && requires(const T& context) {
  { context.block } -> std::same_as<const int&>;
  { context.blocks } -> std::same_as<const int&>;
};

/// One of the sixteen warps that run a body together.
template <class T>
concept block_context = grid_context<T> && requires(const T& context) {
  { context.warp } -> std::same_as<const int&>;
  { context.shared } -> std::same_as<byte* const&>;
  context.sync();
};

}  // namespace tgraph::gpu::detail
