#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/matmul.hpp>

namespace tgraph::rules {

/// Matmuls of one input, such as those for q, k and v, become one stage.
struct shared_input {
  using member = patterns::on<ops::bare_projection, patterns::same<0>>;
  using from = patterns::siblings<member, member>;

  template <std::derived_from<ops::single_projection> Projection>
  static auto members(Projection) -> ops::together<Projection>;
  template <class... Projection> static auto members(ops::together<Projection...>) -> ops::together<Projection...>;
  template <class... First, class... Second>
  static auto join(ops::together<First...>, ops::together<Second...>) -> ops::together<First..., Second...>;

  template <class First, class Second>
  static auto to(First first, Second second) -> decltype(join(members(first), members(second)));
};

}  // namespace tgraph::rules
