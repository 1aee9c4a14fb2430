#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>
#include <tgraph/ops/norm.hpp>

#include <type_traits>

namespace tgraph {

/// Which values of a head make pair `i`, and which of a token's four positions turns it.
enum class rope_mode {
  normal,       ///< `(2i, 2i + 1)`, by the first position.
  neox,         ///< `(i, i + dimensions / 2)`, by the first position.
  sections,     ///< Pairs as `neox`. Each section is a run of pairs with a position of its own.
  interleaved,  ///< Pairs as `neox`. They take the first three positions in turn, as far as each section reaches.
  vision,       ///< `(i, i + dimensions)`, in sections whose frequencies each start again.
};

/// `backward` turns the other way. It is the gradient of `forward`.
enum class rope_direction { forward, backward };

namespace ops {

struct any_rope : head_step {};

/// Turns each pair of a head by its frequency times the token's position. Values past the rotated ones are copied.
/// With `HasFactors`, pair `i`'s frequency is divided by `factors[i]`.
template <rope_mode Mode, bool HasFactors = false, rope_direction Direction = rope_direction::forward>
struct rope : any_rope {
  static constexpr const char* name = "rope";
  using signature = std::conditional_t<HasFactors, tensor(tensor, angles, vector), tensor(tensor, angles)>;
  static constexpr std::array operand_names{"x", "angles", "factors"};

  static constexpr int pairs(int dimensions) { return Mode == rope_mode::vision ? dimensions : dimensions / 2; }

  /// The settings' shape is the rotated dimensions by the pairs in their sections.
  static shape result(const operand& x, const operand& settings) {
    const auto [dimensions, sectioned] = settings.shape;
    require(x.shape.columns % 2 == 0 && (Mode == rope_mode::vision || dimensions % 2 == 0), "rope turns pairs, but ",
            settings.name, " rotates ", dimensions, " of ", x.shape.columns, " dimensions");
    require(2 * pairs(dimensions) <= x.shape.columns, settings.name, " rotates ", 2 * pairs(dimensions),
            " dimensions, but the heads have ", x.shape.columns);
    require(Mode == rope_mode::normal || Mode == rope_mode::neox || sectioned > 0, settings.name,
            ".dimension_sections is missing or all zero");
    return x.shape;
  }
  static shape result(const operand& x, const operand& settings, const operand& factors) {
    require(factors.shape == shape{pairs(settings.shape.columns)}, factors.name, " has ", factors.shape.size(),
            " values, but ", settings.name, " rotates ", pairs(settings.shape.columns), " pairs");
    return result(x, settings);
  }
};

/// A `normal` rope on each head's last values.
struct trailing_rope : any_rope {
  static constexpr const char* name = "trailing_rope";
  using signature = tensor(tensor, angles);
  static constexpr std::array operand_names{"x", "angles"};
  static shape result(const operand& x, const operand& settings) {
    return rope<rope_mode::normal>::result(x, settings);
  }
};

/// Undoes a `trailing_rope` of magnitude 1.
struct trailing_rope_back : trailing_rope {};

/// `Rope` by the position of the first of `length` tokens of text, of which this is the last.
template <std::derived_from<any_rope> Rope> struct block_rope : any_rope {
  static constexpr const char* name = "block_rope";
  using signature = tensor(tensor, angles, number);
  static constexpr std::array operand_names{"x", "angles", "length"};

  static shape result(const operand& x, const operand& settings, const operand& length) {
    length.whole_number(1, 1 << 24);
    return Rope::result(x, settings);
  }
};

}  // namespace ops

inline constexpr function<ops::trailing_rope> trailing_rope;
inline constexpr function<ops::trailing_rope_back> trailing_rope_back;
template <std::derived_from<ops::any_rope> Rope> inline constexpr function<ops::block_rope<Rope>> block_rope;

template <rope_mode Mode, rope_direction Direction = rope_direction::forward>
constexpr tensor rope(tensor_operand x, operand_must_be<kinds::angles> settings) {
  return function<ops::rope<Mode, false, Direction>>{}(x, settings);
}

template <rope_mode Mode, rope_direction Direction = rope_direction::forward>
constexpr tensor rope(tensor_operand x, operand_must_be<kinds::angles> settings,
                      operand_must_be<kinds::vector> factors) {
  return function<ops::rope<Mode, true, Direction>>{}(x, settings, factors);
}

}  // namespace tgraph
