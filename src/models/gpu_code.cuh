#pragma once

#include <tgraph/models/loading/compile.cuh>

#include "stock_list.hpp"

namespace tgraph::gpu::detail {

/// The kernels of a stage of its prefill program, from the file of its group.
template <class Architecture> stage_launch stock_launch(int place);

/// The step kernel of the group that it heads, from a file of its own.
template <class Architecture> step_kernel stock_step_kernel();

template <class Architecture> struct stock_lender {
  using stages = typename program<Architecture, rules::batch>::stages;
  static stage_launch launch_of(int place) { return stock_launch<Architecture>(place); }
};

template <class First> struct stock_step_lender {
  static step_kernel kernel() { return stock_step_kernel<First>(); }
};

template <class First, class... Member, class... Lender>
auto kernels_for(type_list<First, Member...> group, type_list<Lender...> others)
    -> kernel_set<rules::batch, lenders<stock_lender<Lender>...>, stock_step_lender<First>, First, Member...>;

template <class Architecture>
struct stock_kernels : decltype(kernels_for(typename stock_entry<Architecture>::group{},
                                            typename stock_entry<Architecture>::lenders{})){};

template <class Architecture> step_kernel compile_step_kernel() {
  return step_kernel_of(typename stock_kernels<Architecture>::step_ops{});
}

template <class Architecture> stage_launch lend_kernels(int place) {
  return stock_kernels<Architecture>::template compile_whole<Architecture>().prefill[place].launch;
}

}  // namespace tgraph::gpu::detail

template <class Architecture> tgraph::detail::entry_points tgraph::detail::stock_gpu_code() {
  return gpu::detail::gpu_code<Architecture, rules::batch, true, gpu::detail::stock_kernels<Architecture>>();
}
