#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/base/shape.hpp>
#include <tgraph/graph/wiring.hpp>

#include <concepts>
#include <string>

namespace tgraph {

namespace detail {

/// A part of a value, or the value in another order.
struct selection {
  int offset = 0;
  detail::layout layout{};
};

/// Which of a matrix's rows, or of the columns of its product, a rank has.
struct share {
  int first = 0;
  int whole = 0;  ///< 0 if it has them all.
};

/// What a state holds for each sequence: `size` floats as they were after each of the last `slots` tokens. An op that
/// takes one has `static state_size keeps(const operand&...)`.
struct state_size {
  int size = 0;
  int slots = 0;
  int lookback = 1;  ///< How many of those the next token reads.

  friend constexpr bool operator==(state_size, state_size) = default;
};

/// Marks an op that only reinterprets its first operand, and so never runs. If it picks or reorders elements, it has
/// `static selection select(const operand&...)`.
struct reinterprets {};

/// Marks an op with the `compute` that `rowwise` describes.
struct makes_rows {};

/// Marks such an op whose row reads only that row of each operand that has as many.
struct reads_own_rows {};

/// Marks such an op that keeps the promises of `normalisation`.
struct normalises : reads_own_rows {};

/// Marks matmuls of one input. Their matrices may have adapters.
struct projects {};

/// Marks an op that has a result, and also writes the state that is its last operand.
struct updates_state {};

/// Marks an op that adds its operands up, each with a sign. Mirrored ones can join a sum that is still partial.
struct sums_operands {};

/// Marks an op that every rank of a split model runs together.
struct joins_ranks {};

/// Marks a view that is zeros on every rank but the first.
struct counts_once {};

/// Marks an op that indexes the rows of its first operand by token id.
struct indexes_by_token {};

/// Marks an op that indexes the rows of its first operand by position, on the axis that is its second.
struct indexes_by_position {};

}  // namespace detail

/// What a shape rule learns about an operand when the model loads.
struct operand {
  std::string name;  ///< Of the tensor or setting, or of the op that computes it.
  tgraph::shape shape;
  double number = 0;  ///< A setting's value, the count of experts, a state's snapshots, or the tokens to a kept row.
  bool is_constant = false;  ///< The same for every token.
  detail::share share{};

  /// The setting's value, or an error if it is not a whole number in this range.
  int whole_number(int least, int most) const {
    require(number >= least && number <= most && number == static_cast<int>(number), name, " is ", number,
            ", but should be a whole number from ", least, " to ", most);
    return static_cast<int>(number);
  }
};

/// How a value is spread over devices.
enum class split {
  mirrored,  ///< Each device has all of it.
  columns,   ///< Each has a part of every row.
  rows,      ///< Each has some of the rows.
  matrices,  ///< Each has some of a stack of matrices.
  partial,   ///< It is the sum of what the devices have.
  illegal,
};

/// The splits of an op's operands.
using splits = detail::bounded_list<split, detail::most_operands>;

/// The base of every op. An op is an empty type with:
///
///     static constexpr const char* name;
///     using signature = tensor(tensor, number);                     // its operands and its result
///     static shape result(const operand& x, const operand& number);  // checks sizes at load
///
/// An op with several results has a `std::array` of tensors in its signature, and of shapes from `result`.
///
/// It may also replace `shard`, whose default is always safe. A fused op that is put together from
/// others has no signature, and specialises `interface_for` instead.
struct op {
  static constexpr split shard(const splits& operands) {
    return operands.count(split::mirrored) == operands.size ? split::mirrored : split::illegal;
  }
};

/// Marks an op whose two operands patterns may swap.
struct commutative {};

template <class T>
concept operation = std::derived_from<T, op>;

}  // namespace tgraph
