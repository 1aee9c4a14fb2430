#pragma once

#include <tgraph/models/loading/compile.hpp>
#include <tgraph/runtime/load_webgpu.hpp>

namespace tgraph::webgpu {

namespace detail {

template <architecture Architecture, const auto& Rules> entry_points entry_points_of() {
  using whole = program<Architecture, Rules>;
  return {
      .bind = [](const checkpoint& file,
                 const options& wanted) { return bind<Architecture>(file, wanted, usual_batch); },
      .start = [](bound_model&& bound,
                  const options& wanted) { return make_executor(std::move(bound), compiled<whole>, wanted); },
      .describe = [](bound_model&& bound,
                     const options& wanted) { return describe_executor(std::move(bound), compiled<whole>, wanted); },
      .is_available = is_available};
}

}  // namespace detail

/// An architecture for a `catalog`, which runs on WebGPU and on the CPU.
template <named_architecture Architecture, const auto& Rules = rules::batch> compiled_architecture compile() {
  compiled_architecture whole = cpu::compile<Architecture, Rules>();
  whole.code.on_webgpu = detail::entry_points_of<Architecture, Rules>();
  return whole;
}

}  // namespace tgraph::webgpu
