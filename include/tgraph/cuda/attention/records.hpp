#pragma once

#include <tgraph/cuda/attention/batch_plan.hpp>

namespace tgraph::gpu::detail {

template <class... Step> void check_heads(const head_source<Step...>& source) {
  require(source.x.layout.columns % source.shape.columns == 0,
          "a head cannot span the rows of a strided view; copy it first");
}

template <operation Op>
  requires std::derived_from<Op, ops::any_rope>
struct record<Op> : plain_record<Op> {
  using plain_record<Op>::plain_record;
};

/// Only a kernel's end tells attention that the cache is written.
template <class... Step> struct record<ops::store<Step...>> : parameters<ops::store<Step...>>, kernel_boundary {
  record(const stage_operands& operands, stage_needs& /*needs*/) : parameters<ops::store<Step...>>(operands) {
    check_heads(this->source);
  }
};

template <operation Op>
  requires std::derived_from<Op, ops::any_attention>
struct record<Op> : parameters<Op>, kernel_boundary {
  prefill_plan prefill;
  batch_attention_plan batch;

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<Op>(operands), prefill(this->core, needs), batch(this->core, needs) {
    check_heads(this->queries);
  }
};

struct runs_anywhere {};

template <class Attention, class KeyStore, class ValueStore>
struct record<ops::self_attention<Attention, KeyStore, ValueStore>>
    : parameters<ops::self_attention<Attention, KeyStore, ValueStore>>,
      std::conditional_t<Attention::sees_ahead, kernel_boundary, runs_anywhere> {
  attention_plan plan;
  prefill_plan prefill;
  batch_attention_plan batch;

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<ops::self_attention<Attention, KeyStore, ValueStore>>(operands),
        plan(this->core, needs),
        prefill(this->core, needs),
        batch(this->core, needs) {
    check_heads(this->queries);
    check_heads(this->key.source);
    if constexpr (!Attention::cache_form::is_latent) check_heads(this->value.source);
  }
};

}  // namespace tgraph::gpu::detail
