#pragma once

#include <tgraph/graph/graph_view.hpp>
#include <tgraph/ops/pointwise.hpp>
#include <tgraph/ops/row_access.hpp>

#include <tuple>
#include <type_traits>

namespace tgraph {
namespace detail {

/// A pointwise op, written as a normalisation without sums.
template <std::derived_from<pointwise> Op> struct by_rows {
  template <int> using any = tensor;
  template <int... Index> static auto taking(indices<Index...>) -> tensor (*)(any<Index>...);
  using signature = std::remove_pointer_t<decltype(taking(indices_below<formula<Op>::arity>))>;

  static TGRAPH_HOST_DEVICE void compute(auto& y, auto... x) {
    y.fill([&](int i) {
      const float operands[] = {x(x.rows == 1 ? 0 : y.row, x.columns == 1 ? 0 : i)...};
      return formula<Op>::evaluate(operands);
    });
  }
};

template <operation Op> constexpr auto as_rows() {
  if constexpr (std::derived_from<Op, pointwise>) {
    return by_rows<Op>{};
  } else {
    return Op{};
  }
}

/// Stands for the result of a normalisation, and hands its values to `next` instead of storing them.
template <class Row, class Next> struct passed_row {
  const Row& whole;
  Next next;
  int row = whole.row;
  int columns = whole.columns;

  TGRAPH_HOST_DEVICE float sum(int count, std::invocable<int> auto term) const { return whole.sum(count, term); }
  TGRAPH_HOST_DEVICE float max(int count, std::invocable<int> auto term) const { return whole.max(count, term); }
  TGRAPH_HOST_DEVICE void fill(std::invocable<int> auto value) const { next(value); }
};

template <int Index> TGRAPH_HOST_DEVICE const auto& nth(const auto& first, const auto&... rest) {
  if constexpr (Index == 0) {
    return first;
  } else {
    return nth<Index - 1>(rest...);
  }
}

}  // namespace detail

namespace ops {

/// `Outer`, a pointwise op or another normalisation, with its operand `Position` computed by `Norm`, whose operands
/// come first.
template <std::derived_from<detail::normalises> Norm, operation Outer, int Position = 0>
struct norm_then : op, detail::makes_rows, detail::normalises {
  static constexpr const char* name = "norm_with_epilogue";

 private:
  using outer = decltype(detail::as_rows<Outer>());
  static constexpr int own = detail::signature_arity<typename Norm::signature>;
  static constexpr int others = detail::signature_arity<typename outer::signature> - 1;

  /// Of an operand of `Outer`, in a list that starts with the norm's result.
  template <int Index> static constexpr int place_of = Index == Position ? 0 : 1 + own + Index - (Index > Position);

  template <class... First, class... Second, int... Index>
  static auto join(tensor (*)(First...), tensor (*)(Second...), detail::indices<Index...>)
      -> tensor (*)(First..., std::tuple_element_t<Index + (Index >= Position), std::tuple<Second...>>...);

  template <int... Own, int... Other>
  static TGRAPH_HOST_DEVICE void spread(auto& y, detail::indices<Own...> /*of_norm*/,
                                        detail::indices<Other...> /*of_outer*/, const auto&... x) {
    const auto finish = [&](auto value) {
      const auto normed = detail::make_operand_rows(detail::nth<0>(x...).rows, y.columns,
                                                    [&](int /*own_row*/, int column) { return value(column); });
      outer::compute(y, detail::nth<place_of<Other>>(normed, x...)...);
    };
    const detail::passed_row<std::remove_cvref_t<decltype(y)>, decltype(finish)> inner{y, finish};
    Norm::compute(inner, detail::nth<Own>(x...)...);
  }

 public:
  using signature = std::remove_pointer_t<decltype(join(static_cast<typename Norm::signature*>(nullptr),
                                                        static_cast<typename outer::signature*>(nullptr),
                                                        detail::indices_below<others>))>;

  static shape result(const operand& x, const std::same_as<operand> auto&... /*others*/) { return x.shape; }

  static TGRAPH_HOST_DEVICE void compute(auto& y, auto... x) {
    spread(y, std::make_integer_sequence<int, own>{}, std::make_integer_sequence<int, others + 1>{}, x...);
  }
};

}  // namespace ops
}  // namespace tgraph
