#pragma once

#include <tgraph/cuda/attention/decode.cuh>
#include <tgraph/cuda/attention/decode_wide.cuh>
#include <tgraph/cuda/attention/long_step.cuh>
#include <tgraph/cuda/attention/store.cuh>

// Chooses attention's kernels.
namespace tgraph::gpu::detail {

template <std::derived_from<ops::any_attention> Op>
__global__ void __launch_bounds__(32 * head_context::warps)
    prepare_queries(const __grid_constant__ parameters<Op> stage, std::uint16_t* to, head_groups groups,
                    const __grid_constant__ step_view step) {
  head_context context(step, groups);
  prepare_queries_of(stage, to, context);
}

template <operation Op>
  requires std::derived_from<Op, ops::any_attention>
struct body<Op> {
  static void launch(const record<Op>& stage, const launcher& launch) {
    const head_groups groups(stage.queries.shape.columns, launch.tokens);
    launch(prepare_queries<Op>, head_context::shape(launch.tokens, groups.of(stage.queries.shape.rows)), stage,
           stage.prefill.queries, groups, launch.step);
    launch_long_attention<typename Op::cache_form>(stage, launch);
  }
};

template <class Attention, class KeyStore, class ValueStore>
struct body<ops::self_attention<Attention, KeyStore, ValueStore>> {
  using form = typename Attention::cache_form;
  using same_code_as = ops::self_attention<decltype(with_any_rope(Attention{})), decltype(with_any_rope(KeyStore{})),
                                           decltype(with_any_rope(ValueStore{}))>;
  using record = detail::record<ops::self_attention<Attention, KeyStore, ValueStore>>;

  static void launch(const record& stage, const launcher& launch) {
    if (launch.is_short() && !Attention::sees_ahead) {
      const int blocks = stage.plan.blocks(launch.tokens);
      return launch.in_step_kernel(blocks * launch.tokens, blocks);
    }
    const head_groups groups(stage.queries.shape.columns, launch.tokens);
    const int warps =
        groups.of(stage.queries.shape.rows) + (form::is_latent ? 1 : 2) * groups.of(stage.core.keys.heads);
    launch(prepare_heads<Attention, KeyStore, ValueStore>, head_context::shape(launch.tokens, warps), stage,
           stage.batch.queries, groups, launch.step);
    launch_long_attention<form>(stage, launch);
  }

  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    with_decoder(stage, [&]<class Decoder>() TGRAPH_INLINE { Decoder::stream(stage, producer); });
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    with_decoder(stage,
                 [&]<class Decoder>() TGRAPH_INLINE { run_splits<Decoder>(stage, context, span_of(stage, context)); });
  }

 private:
  static TGRAPH_DEVICE void with_decoder(const record& stage, auto visit) {
    if constexpr (form::most_size > largest_head) {
      if (form::is_latent || stage.core.is_wide) return visit.template operator()<wide_decoder<record, form>>();
    }
    if constexpr (!form::is_latent) visit.template operator()<ring_decoder<record>>();
  }
};

}  // namespace tgraph::gpu::detail
