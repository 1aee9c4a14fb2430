#pragma once

#include <tgraph/graph/graph_view.hpp>
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>

#include <type_traits>

namespace tgraph::testing {

/// Whether a graph runs exactly these ops, in this order.
template <class Graph, class... Op>
concept runs = std::is_same_v<std::remove_const_t<decltype(detail::stage_types<Graph>::stages)>,
                              boost::hana::tuple<boost::hana::type<Op>...>>;

template <auto Function, const auto& Rules, class... Op>
concept fuses_to = runs<detail::fused<detail::traced<Function>, Rules>, Op...>;

/// Whether the rules leave a function's graph as it was traced.
template <auto Function, const auto& Rules>
concept is_left_alone = std::is_same_v<detail::fused<detail::traced<Function>, Rules>, detail::traced<Function>>;

}  // namespace tgraph::testing
