#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/interface.hpp>
#include <tgraph/ops/norm.hpp>

#include <concepts>
#include <type_traits>

namespace tgraph {

inline constexpr int largest_head = 256;

namespace ops {

struct any_store : op {
  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
};

/// A store into which nothing has been fused.
struct bare_store : any_store {};

/// Writes each token's heads into its cell of a cache, after applying the steps that rules have fused into it.
/// The operands are the heads, each step's, and the cache.
template <std::derived_from<head_step>... Step>
struct store : std::conditional_t<sizeof...(Step) == 0, bare_store, any_store> {
  static constexpr const char* name = "store";
  using signature = void(tensor x, cache to);
  static constexpr std::array operand_names{"x", "cache"};

  static shape result(const operand& x, const operand& to) {
    require(x.shape.columns <= largest_head && x.shape.columns % 8 == 0, "heads of ", x.shape.columns,
            " values are not supported: the size must be a multiple of 8, up to ", largest_head);
    require(to.shape.rows == 0 || to.shape == x.shape, to.name, " already holds heads of another shape");
    return x.shape;
  }
};

struct any_attention : op {
  static constexpr split shard(const splits& operands) { return detail::heads_split(operands, {operands.size - 1}); }
};

/// An attention into which nothing has been fused.
struct bare_attention : any_attention {};

/// Causal attention over the token's sequence. Consecutive query heads share a cached head.
///
///     s[n] = scale * (query . key[n]),  then softcap * tanh(s[n] / softcap)
///     y    = sum(exp(s[n]) * value[n]) / (sum(exp(s[n])) + exp(sink))
///
/// The operands are the queries, each fused step's, and then the rest of the signature.
template <std::derived_from<head_step>... Step>
struct attention : std::conditional_t<sizeof...(Step) == 0, bare_attention, any_attention> {
  static constexpr const char* name = "attention";
  static constexpr int window_operand = 4;
  using signature = tensor(tensor queries, cache keys, cache values, number scale, number window, number softcap,
                           tensor sinks);
  static constexpr std::array operand_names{"queries", "keys", "values", "scale", "window", "softcap", "sinks"};

  static shape result(const operand& queries, const operand& keys, const operand& values, const operand& /*scale*/,
                      const operand& window, const operand& /*softcap*/, const operand& sinks) {
    require(keys.shape.rows > 0 && values.shape.rows > 0, "store this token's keys and values before attending");
    require(keys.shape == values.shape, "there are ", keys.shape.rows, " key heads of ", keys.shape.columns, " but ",
            values.shape.rows, " value heads of ", values.shape.columns);
    require(queries.shape.columns == keys.shape.columns && queries.shape.rows % keys.shape.rows == 0,
            queries.shape.rows, " query heads of ", queries.shape.columns, " cannot share ", keys.shape.rows,
            " key heads of ", keys.shape.columns);
    require(window.number >= 0 && window.number <= 1 << 30 && window.number == static_cast<int>(window.number),
            window.name, " is ", window.number, ", but a window is a whole number of tokens");
    require(sinks.shape == shape{} || sinks.shape == shape{queries.shape.rows}, sinks.name, " has ", sinks.shape.size(),
            " values, but there are ", queries.shape.rows, " query heads");
    require(sinks.is_constant, "sinks must be the same for every token");
    return queries.shape;
  }
};

/// Attention that first stores its own token's key and value. The operands are those of the three, in turn.
template <std::derived_from<any_attention> Attention, std::derived_from<any_store> KeyStore,
          std::derived_from<any_store> ValueStore>
struct self_attention : op {
  static constexpr const char* name = "self_attention";
};

}  // namespace ops

namespace detail {

template <class... Step> struct interface_for<ops::store<Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::store<>, Step...>();
};

template <class... Step> struct interface_for<ops::attention<Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::attention<>, Step...>();
};

template <class Attention, class KeyStore, class ValueStore>
struct interface_for<ops::self_attention<Attention, KeyStore, ValueStore>> {
  static constexpr op_interface value = op_interface{interface_of<Attention>}
                                            .take(interface_of<KeyStore>, {.scope = "key"})
                                            .take(interface_of<ValueStore>, {.scope = "value"});
};

}  // namespace detail

/// A number that is left out, or is 0 when the model loads, has the meaning after its colon.
struct attention_options {
  number scale{};    ///< Multiplies the scores. 0: `1 / sqrt(head size)`.
  number window{};   ///< A token sees this many tokens, itself included. 0: all.
  number softcap{};  ///< Bounds the scores smoothly. 0: no bound.
  vector sinks{};    ///< For each query head, a score that takes weight but has no value.
};

constexpr void store(cache to, tensor_operand x) { function<ops::store<>>{}(x, to); }

constexpr tensor attention(tensor_operand queries, cache keys, cache values, const attention_options& options = {}) {
  builder& graph = *queries.graph;
  const auto or_zero = [&](number given) { return given.graph != nullptr ? given : graph.literal(0); };
  const tensor sinks{&graph, options.sinks.graph != nullptr ? options.sinks.id : graph.literal(-1e30).id};
  return function<ops::attention<>>{}(queries, keys, values, or_zero(options.scale), or_zero(options.window),
                                      or_zero(options.softcap), sinks);
}

}  // namespace tgraph
