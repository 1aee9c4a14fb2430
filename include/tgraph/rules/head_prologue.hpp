#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/ops/sparse_attention.hpp>

namespace tgraph::rules {

/// An op that reads heads, such as a store or an attention, applies `Step` to each head as it reads it.
template <class Reader, std::derived_from<ops::head_step> Step> struct head_prologue {
  using from = patterns::on<Reader, patterns::on<Step>>;
  template <template <class...> class Own, std::derived_from<ops::head_step>... Later, class First>
  static auto to(Own<Later...>, First) -> Own<First, Later...>;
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
using rope_into_rows = head_prologue<ops::bare_row_keeper, ops::any_rope>;
using norm_into_rows = head_prologue<ops::any_row_keeper, ops::rms_norm>;
using rope_into_indexer = head_prologue<ops::bare_indexer, ops::any_rope>;
using norm_into_indexer = head_prologue<ops::any_indexer, ops::rms_norm>;
using rope_into_sparse_attention = head_prologue<ops::bare_sparse_attention, ops::any_rope>;
using norm_into_sparse_attention = head_prologue<ops::any_sparse_attention, ops::rms_norm>;

}  // namespace tgraph::rules
