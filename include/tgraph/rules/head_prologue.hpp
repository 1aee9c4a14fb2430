#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/rope.hpp>

namespace tgraph::rules {

/// A store or an attention applies `Step` to each head as it reads it.
template <class Reader, std::derived_from<ops::head_step> Step> struct head_prologue {
  using from = patterns::on<Reader, patterns::on<Step>>;
  template <class... Later, class First> static auto to(ops::store<Later...>, First) -> ops::store<First, Later...>;
  template <class Cache, class Visible, class... Later, class First>
  static auto to(ops::attention_of<Cache, Visible, Later...>, First)
      -> ops::attention_of<Cache, Visible, First, Later...>;
};

// A head is read in rope's pairs, so there can be only one rope, and it is fused first.
using rope_into_store = head_prologue<ops::bare_store, ops::any_rope>;
using norm_into_store = head_prologue<ops::any_store, ops::rms_norm>;
using leading_norm_into_store = head_prologue<ops::any_store, ops::leading_rms_norm>;
using rope_into_attention = head_prologue<ops::bare_attention, ops::any_rope>;
using norm_into_attention = head_prologue<ops::any_attention, ops::rms_norm>;

}  // namespace tgraph::rules
