#pragma once

#include <tgraph/cuda/executor/executor.cuh>
#include <tgraph/plan/gpu_budget.hpp>
#include <tgraph/runtime/kernel_set.cuh>
#include <tgraph/runtime/model.hpp>

#include <memory>
#include <utility>

namespace tgraph::gpu {
namespace detail {

/// Finds the matrices that `options::weights_from` has on the current GPU.
inline void borrow_weights(bound_model& bound, const options& wanted) {
  if (wanted.weights_from == nullptr) return;
  const backend& lender = model_access::back_end(*wanted.weights_from);
  const int gpu = current_device();
  for (int place = 0; place < std::ssize(bound.matrices); ++place)
    if (auto copy = lender.lend(bound.matrices[place], gpu); copy.data && bound.find_borrowed(place) == nullptr)
      bound.borrowed.emplace_back(place, std::move(copy));
  require(!bound.borrowed.empty(),
          "the model of the option \"weights_from\" was not loaded from this checkpoint onto this GPU");
}

template <architecture Architecture, class Kernels>
std::unique_ptr<backend> start_bound(bound_model&& bound, const options& wanted) {
  borrow_weights(bound, wanted);
  return make_executor(std::move(bound), Kernels::template compile_whole<Architecture>(), wanted);
}

template <architecture Architecture, const auto& Rules>
plan_report describe_bound(bound_model&& bound, const options& wanted) {
  if (!wanted.target.empty()) return describe_for_target<Architecture, Rules>(std::move(bound), wanted);
  borrow_weights(bound, wanted);
  return describe_on(current_gpu(), std::move(bound),
                     recorded<decode_program<Architecture, Rules>, program<Architecture, Rules>>, wanted);
}

}  // namespace detail

/// Loads a checkpoint onto the current CUDA device. `options::device` and `options::threads` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  detail::refuse_fitting(wanted);
  return model(detail::start_bound<Architecture, detail::own_kernels<Architecture, Rules>>(
      detail::bind<Architecture>(file, wanted, detail::usual_batch), wanted));
}

/// What `load` would run and how much memory it would take, there or on `options::target`.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  detail::refuse_fitting(wanted);
  return detail::describe_bound<Architecture, Rules>(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                                     wanted);
}

}  // namespace tgraph::gpu
