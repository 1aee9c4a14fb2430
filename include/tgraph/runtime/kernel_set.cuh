#pragma once

#include <tgraph/cuda/attention/attention.cuh>
#include <tgraph/cuda/attention/sparse/attention.cuh>
#include <tgraph/cuda/attention/sparse/indexer.cuh>
#include <tgraph/cuda/collectives/collectives.cuh>
#include <tgraph/cuda/elementwise/embedding.cuh>
#include <tgraph/cuda/elementwise/low_rank.cuh>
#include <tgraph/cuda/elementwise/own_kernel.cuh>
#include <tgraph/cuda/elementwise/pointwise.cuh>
#include <tgraph/cuda/elementwise/pool.cuh>
#include <tgraph/cuda/elementwise/tap.cuh>
#include <tgraph/cuda/executor/compiled_model.cuh>
#include <tgraph/cuda/experts/experts.cuh>
#include <tgraph/cuda/matmul/decode/head_matmul.cuh>
#include <tgraph/cuda/matmul/projection.cuh>
#include <tgraph/cuda/recurrent/recurrent.cuh>
#include <tgraph/cuda/rowwise/rowwise.cuh>
#include <tgraph/cuda/rowwise/streams.cuh>
#include <tgraph/cuda/sampling/sampling.cuh>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/runtime/gpu_programs.hpp>

// Which kernels a file compiles, and which it takes from others.
namespace tgraph::gpu::detail {

/// The stages that most architectures have.
constexpr tensor common_stages(builder& g) {
  const auto norm = [&](tensor x) { return rms_norm(x, g.vector("gain"), g.number("epsilon")); };
  tensor x = embedding(g.matrix("table"));
  const tensor h = norm(x);
  store(g.cache("keys"), g.matrix("keys") * h);
  store(g.cache("values"), g.matrix("values") * h);
  x = x + g.matrix("out") * attention(g.matrix("queries") * h, g.cache("keys"), g.cache("values"));
  const tensor y = norm(x);
  x = g.matrix("down") * glu<ops::silu>(g.matrix("gate") * y, g.matrix("up") * y);
  return adapt(g, x);
}

#ifdef TGRAPH_WITH_RUNTIME
/// tgraph::runtime has their kernels.
struct common_kernels {
  using stages = decltype(type_list<>{} + stage_types<fused<traced<&common_stages>, rules::batch>>::stages);
  static stage_launch launch_of(int place);
};
template <kernel_lender... More> using lenders = type_list<common_kernels, More...>;
#else
template <kernel_lender... More> using lenders = type_list<More...>;
#endif

template <operation... Op, operation... More>
auto operator|(type_list<Op...> known, type_list<More...> more) -> decltype(with_ops(known, more));

/// The kernels of some architectures, which share one step kernel. That is `StepLender::kernel()`, or is compiled here
/// if `StepLender` is void.
template <const auto& Rules, class Lenders, class StepLender, architecture... Member> struct kernel_set {
  using between_ranks = type_list<ops::all_reduce, ops::fed_vector, ops::multiply>;
  using step_ops = decltype((type_list<>{} | ... | typename decode_program<Member, Rules>::stages{}) | between_ranks{});

  /// The ranks of a split model use that too, unless the split has led to other fusions.
  template <class Decode, class Prefill> static compiled_model compile() {
    using in_kernel = decltype(step_ops{} | typename Decode::stages{});
    return {recorded<Decode, Prefill>, kernels_of<Lenders>(typename Decode::stages{}, in_kernel{}),
            kernels_of<Lenders>(typename Prefill::stages{}, in_kernel{}), kernel_for<in_kernel>(), launch_samples};
  }

  template <architecture Architecture> static compiled_model compile_whole() {
    return compile<decode_program<Architecture, Rules>, program<Architecture, Rules>>();
  }

 private:
  template <class Ops> static step_kernel kernel_for() {
    if constexpr (std::same_as<Ops, step_ops> && !std::is_void_v<StepLender>) {
      return StepLender::kernel();
    } else {
      return step_kernel_of(Ops{});
    }
  }
};

template <architecture Architecture, const auto& Rules>
struct own_kernels : kernel_set<Rules, lenders<>, void, Architecture> {};

}  // namespace tgraph::gpu::detail
