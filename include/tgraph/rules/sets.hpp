#pragma once

#include <tgraph/graph/rewrite.hpp>
#include <tgraph/rules/epilogue.hpp>
#include <tgraph/rules/experts.hpp>
#include <tgraph/rules/gate_up.hpp>
#include <tgraph/rules/head_prologue.hpp>
#include <tgraph/rules/norm_epilogue.hpp>
#include <tgraph/rules/norm_prologue.hpp>
#include <tgraph/rules/pointwise_chain.hpp>
#include <tgraph/rules/recurrent.hpp>
#include <tgraph/rules/self_attention.hpp>
#include <tgraph/rules/shared_input.hpp>

#include <boost/hana/append.hpp>

namespace tgraph::rules {

/// Every op runs alone. It is what the other sets are tested against.
inline constexpr auto unfused = rule_set<>;

/// Some rules, and then the stock ones. Order is priority: a norm joins its matmuls only once they are one op.
template <rule... First>
inline constexpr auto starting_with =
    rule_set<First..., viewed_snapshots_into_state, snapshots_into_state, convolution_epilogue, length_into_convolution,
             gate_into_convolution, expert_gate_up, expert_gated_unit, expert_sum, expert_epilogue, gate_up,
             gated_unit_of_matmuls, product_of_matmuls, pointwise_chain, epilogue, shared_input, norm_into_experts,
             shared_norm_into_experts, route_into_experts, norm_prologue, rope_into_store, norm_into_store,
             leading_norm_into_store, rope_into_attention, norm_into_attention, rope_into_rows, norm_into_rows,
             rope_into_indexer, norm_into_indexer, rope_into_sparse_attention, norm_into_sparse_attention,
             gate_into_norm, norm_epilogue, norm_into_norm, stores_into_attention>;

/// For steps of any length.
inline constexpr auto batch = starting_with<>;

/// What a GPU makes of a rule set for short steps. The persistent kernel has attention only with its stores.
template <const auto& Rules>
inline constexpr auto for_decoding = boost::hana::append(
    boost::hana::append(Rules, boost::hana::type_c<stores_into_attention>), boost::hana::type_c<delta_mixer>);

inline constexpr auto decode = for_decoding<batch>;

}  // namespace tgraph::rules
