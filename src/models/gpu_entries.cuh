#pragma once

#include <tgraph/split/load.cuh>

#include "entries.hpp"

namespace tgraph::gpu::detail {

template <class Architecture> using stock_decoding = program<Architecture, rules::for_decoding<rules::batch>>;

/// The `stages` that an architecture's step kernel starts from.
template <class Architecture> struct step_kernel_of : stock_decoding<Architecture> {};

template <operation... Op> type_list<stand_in<Op>...> stand_ins(type_list<Op...> stages);

/// The build compiles such architectures as one file.
template <class One, class Other>
concept share_step_kernel = std::same_as<decltype(stand_ins(typename step_kernel_of<One>::stages{})),
                                         decltype(stand_ins(typename step_kernel_of<Other>::stages{}))>;

template <class Architecture> compiled_model compile_stock() {
  return compile_beside<step_kernel_of<Architecture>, stock_decoding<Architecture>,
                        program<Architecture, rules::batch>>();
}

}  // namespace tgraph::gpu::detail

template <class Architecture> tgraph::detail::entry_points tgraph::detail::gpu_entry_points() {
  return {[](const checkpoint& file, const options& wanted) {
            return bind<Architecture>(file, wanted, gpu::detail::usual_batch);
          },
          [](bound_model&& bound, const options& wanted) {
            return gpu::detail::start_executor(std::move(bound), gpu::detail::compile_stock<Architecture>(), wanted);
          },
          [](bound_model&& bound, const options& wanted) {
            return gpu::detail::describe_executor(std::move(bound), gpu::detail::compile_stock<Architecture>(), wanted);
          }};
}

template <class Architecture> tgraph::detail::split_entry_points tgraph::detail::gpu_split_entry_points() {
  return {gpu::load_split<Architecture>, gpu::describe_split<Architecture>};
}
