#pragma once

#include <tgraph/split/load.cuh>

#include "entries.hpp"

template <class Architecture> tgraph::detail::entry_points tgraph::detail::gpu_entry_points() {
  return {[](const checkpoint& file, const options& wanted) {
            return bind<Architecture>(file, wanted, gpu::detail::usual_batch);
          },
          [](bound_model&& bound, const options& wanted) {
            return gpu::detail::start_engine(std::move(bound), gpu::detail::compile<Architecture, rules::batch>(),
                                             wanted);
          },
          [](bound_model&& bound, const options& wanted) {
            return gpu::detail::describe_engine(std::move(bound), gpu::detail::compile<Architecture, rules::batch>(),
                                                wanted);
          }};
}

template <class Architecture> tgraph::detail::split_entry_points tgraph::detail::gpu_split_entry_points() {
  return {gpu::load_split<Architecture>, gpu::describe_split<Architecture>};
}
