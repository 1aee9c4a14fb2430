#pragma once

#include <tgraph/cuda/executor/device_sampler.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/executor/step_kernel/kernel.cuh>

#include <span>

namespace tgraph::gpu::detail {

using stage_launch = void (*)(const void* record, const launcher& launch);

/// A body with its type erased.
struct stage_kernels {
  int place;  ///< In the step kernel.
  stage_launch launch;
};

/// Everything that was compiled for an architecture. Both programs use one step kernel.
struct compiled_model {
  recorded_model records;
  std::span<const stage_kernels> decode;
  std::span<const stage_kernels> prefill;
  step_kernel shared_kernel;
  sampling_kernels sample;
};

template <operation Op, operation... Known> constexpr int place_among(type_list<Known...> /*all*/) {
  return first_place<Op, Known...>();
}
template <class Op, class... Known> constexpr bool is_among(type_list<Known...> /*all*/) {
  return (std::same_as<Op, Known> || ...);
}

/// Another file has compiled the kernels of its `stages`, and gives them out by their place there.
template <class T>
concept kernel_lender = requires {
  typename T::stages;
  { T::launch_of(0) } -> std::same_as<stage_launch>;
};

template <operation Op> stage_launch launch_of(type_list<> /*lenders*/) { return launch_stage<Op>; }

template <operation Op, kernel_lender First, kernel_lender... Rest>
stage_launch launch_of(type_list<First, Rest...> /*lenders*/) {
  if constexpr (is_among<Op>(typename First::stages{})) {
    return First::launch_of(place_among<Op>(typename First::stages{}));
  } else {
    return launch_of<Op>(type_list<Rest...>{});
  }
}

template <class Lenders, operation... Op, operation... InKernel>
std::span<const stage_kernels> kernels_of(type_list<Op...> /*stages*/, type_list<InKernel...> /*step_kernel*/) {
  static const stage_kernels all[] = {
      {first_place<stand_in<Op>, stand_in<InKernel>...>(), launch_of<Op>(Lenders{})}...};
  return all;
}

template <operation... Op> step_kernel step_kernel_of(type_list<Op...> /*all*/) { return run_step<stand_in<Op>...>; }

/// Adds to a step kernel's ops those of more stages that it lacks.
template <operation... Known> constexpr auto with_ops(type_list<Known...> known, type_list<> /*more*/) { return known; }

template <operation... Known, operation First, operation... Rest>
constexpr auto with_ops(type_list<Known...> known, type_list<First, Rest...> /*more*/) {
  if constexpr ((std::same_as<stand_in<First>, stand_in<Known>> || ...)) {
    return with_ops(known, type_list<Rest...>{});
  } else {
    return with_ops(type_list<Known..., First>{}, type_list<Rest...>{});
  }
}

}  // namespace tgraph::gpu::detail
