#pragma once

#include <tgraph/models/loading/catalog.hpp>
#include <tgraph/split/gpu_programs.hpp>
#include <tgraph/split/load.hpp>

#include <concepts>

namespace tgraph {

/// An architecture that says which files are its own. It may also list kinds of folder, as
/// `static constexpr folder_format hugging_face[]`. One that is for only some files of its name has
/// `static bool claims(const checkpoint&)`.
template <class T>
concept named_architecture = architecture<T> && requires {
  { T::gguf_name } -> std::convertible_to<std::string_view>;
};

namespace detail {

template <architecture Architecture> bound_model bind_for_gpu(const checkpoint& file, const options& wanted) {
  return bind<Architecture>(file, wanted, gpu::detail::usual_batch);
}

/// All but the kernels.
template <architecture Architecture, const auto& Rules, bool HasSplits> architecture_code host_code() {
  using cpu::detail::compiled;
  architecture_code code{
      .on_cpu = {[](const checkpoint& file, const options& wanted) { return bind<Architecture>(file, wanted); },
                 [](bound_model&& bound, const options& wanted) {
                   return cpu::detail::make_executor(std::move(bound), compiled<program<Architecture, Rules>>, wanted);
                 },
                 [](bound_model&& bound, const options& wanted) {
                   return cpu::detail::describe_executor(std::move(bound), compiled<program<Architecture, Rules>>,
                                                         wanted);
                 }},
      .for_target = {.bind = bind_for_gpu<Architecture>,
                     .describe = gpu::detail::describe_for_target<Architecture, Rules>}};
  if constexpr (HasSplits) {
    code.graphs_of_ranks = split_graphs_of<Architecture>;
    code.on_cpu.ranks = cpu::detail::rank_maker_for<Architecture, Rules>;
    code.for_target.ranks = gpu::detail::target_rank_maker<Architecture, Rules>;
  }
  return code;
}

template <named_architecture Architecture> compiled_architecture with_names(const architecture_code& code) {
  compiled_architecture named{Architecture::gguf_name, {}, code};
  if constexpr (requires { Architecture::hugging_face; }) named.folder_formats = Architecture::hugging_face;
  if constexpr (requires { &Architecture::claims; }) named.claims = Architecture::claims;
  return named;
}

}  // namespace detail

namespace cpu {

/// An architecture for a `catalog`. It runs on the CPU, and can be planned for any GPU.
template <named_architecture Architecture, const auto& Rules = rules::batch> compiled_architecture compile() {
  return detail::with_names<Architecture>(detail::host_code<Architecture, Rules, false>());
}

/// One that can also be split. An illegal `tensor_parallel` policy is a compile error here.
template <named_architecture Architecture, const auto& Rules = rules::batch>
compiled_architecture compile_with_splits() {
  return detail::with_names<Architecture>(detail::host_code<Architecture, Rules, true>());
}

}  // namespace cpu
}  // namespace tgraph
