#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/runtime/model.hpp>

#include <concepts>

namespace tgraph::testing {

/// How far a back end may be from exact maths.
struct tolerances {
  // The worst error of one product, relative to the size that products of its row and input usually have.
  double exact_product;      ///< Of activations that 8 bits hold exactly, with weights in any format.
  double float_product;      ///< Of any activations with float weights.
  double quantised_product;  ///< Of any activations with quantised weights.

  // The worst NMSE of one token's results.
  double gather;           ///< Of a row of a table.
  double attention;        ///< Of queries, keys and values that halves hold exactly.
  double float_model;      ///< Of a llama with F32 or F16 weights.
  double quantised_model;  ///< Of a llama with quantised or BF16 weights.
  double fusion;           ///< Of a graph with F32 weights, against the CPU's unfused run.
};

/// What the cases need. It also has
///
///     template <class Architecture, const auto& Rules> static model load(const checkpoint&, options);
template <class T>
concept back_end = requires {
  T::fused_rules;
  { T::limits } -> std::convertible_to<tolerances>;
};

/// The cases' bodies take one of these, and so are compiled once for all back ends.
using loader = model (*)(const checkpoint&, const options&);

template <back_end BackEnd, class Architecture> model load_fused(const checkpoint& file, const options& wanted) {
  return BackEnd::template load<Architecture, BackEnd::fused_rules>(file, wanted);
}

inline options sized(int context, int batch = 512, int sequences = 1) {
  options wanted;
  wanted.context = context;
  wanted.batch = batch;
  wanted.sequences = sequences;
  return wanted;
}

}  // namespace tgraph::testing
