#pragma once

#include <tgraph/cuda/attention.cuh>
#include <tgraph/cuda/common_stages.cuh>
#include <tgraph/cuda/embedding.cuh>
#include <tgraph/cuda/engine.cuh>
#include <tgraph/cuda/experts.cuh>
#include <tgraph/cuda/pointwise.cuh>
#include <tgraph/cuda/projection.cuh>
#include <tgraph/cuda/recurrent.cuh>
#include <tgraph/cuda/rowwise.cuh>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::gpu {
namespace detail {

inline constexpr int usual_batch = 2048;

template <int = 0>
std::unique_ptr<tgraph::detail::engine> make_engine(bound_model&& bound, const compiled_model& code,
                                                    const options& wanted) {
  auto started = std::make_unique<engine>(std::move(bound), code, wanted);
  started->load(wanted.progress);
  return started;
}

template <int = 0> model start_engine(bound_model&& bound, const compiled_model& code, const options& wanted) {
  return model(make_engine(std::move(bound), code, wanted));
}

template <int = 0> plan_report describe_engine(bound_model&& bound, const compiled_model& code, const options& wanted) {
  return engine(std::move(bound), code, wanted).report;
}

#ifdef TGRAPH_WITH_RUNTIME
extern template std::unique_ptr<tgraph::detail::engine> make_engine<>(bound_model&&, const compiled_model&,
                                                                      const options&);
extern template model start_engine<>(bound_model&&, const compiled_model&, const options&);
extern template plan_report describe_engine<>(bound_model&&, const compiled_model&, const options&);
#endif

template <architecture Architecture, const auto& Rules> compiled_model compile() {
  using decoding = program<Architecture, rules::for_decoding<Rules>>;
  using batch = program<Architecture, Rules>;
  constexpr typename decoding::stages decoding_stages{};
  return {erase(decoding::graphs, decoding_stages, decoding_stages),
          erase(batch::graphs, typename batch::stages{}, decoding_stages)};
}

}  // namespace detail

/// Whether the current CUDA device is one that this program has code for.
inline bool is_available() {
  try {
    return detail::card().multiprocessors > 0;
  } catch (const error&) {
    return false;
  }
}

/// Loads a checkpoint onto the current CUDA device. `options::device` and `options::threads` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  return detail::start_engine(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                              detail::compile<Architecture, Rules>(), wanted);
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  return detail::describe_engine(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                 detail::compile<Architecture, Rules>(), wanted);
}

}  // namespace tgraph::gpu
