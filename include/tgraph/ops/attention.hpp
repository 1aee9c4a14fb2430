#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/interface.hpp>
#include <tgraph/ops/attention_forms.hpp>
#include <tgraph/ops/norm.hpp>

#include <concepts>
#include <type_traits>

namespace tgraph {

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
    require(x.shape.columns <= widest_head && x.shape.columns % 8 == 0, "heads of ", x.shape.columns,
            " values are not supported: the size must be a multiple of 8, up to ", widest_head);
    require(to.shape.rows == 0 || to.shape == x.shape, to.name, " already holds heads of another shape");
    return x.shape;
  }
};

/// Stands for the store of values where those are a part of the keys.
struct no_store : any_store {
  static constexpr const char* name = "no_store";
};

struct any_attention : op {
  static constexpr split shard(const splits& operands) { return detail::heads_split(operands, {operands.size - 1}); }

  static void check_operands(const operand& queries, const operand& keys, const operand& values, const operand& window,
                             const operand& temperature, const operand& temperature_span, const operand& sinks) {
    require(keys.shape.rows > 0 && values.shape.rows > 0, "store this token's keys and values before attending");
    require(queries.shape.columns == keys.shape.columns && queries.shape.rows % keys.shape.rows == 0,
            queries.shape.rows, " query heads of ", queries.shape.columns, " cannot share ", keys.shape.rows,
            " key heads of ", keys.shape.columns);
    require(window.number >= 0 && window.number <= 1 << 30 && window.number == static_cast<int>(window.number),
            window.name, " is ", window.number, ", but a window is a whole number of tokens");
    if (temperature.number != 0) temperature_span.whole_number(1, 1 << 30);
    require(sinks.shape == shape{} || sinks.shape == shape{queries.shape.rows}, sinks.name, " has ", sinks.shape.size(),
            " values, but there are ", queries.shape.rows, " query heads");
    require(sinks.is_constant, "sinks must be the same for every token");
  }
};

/// An attention into which nothing has been fused.
struct bare_attention : any_attention {};

/// Attention over the token's sequence. Consecutive query heads share a cached head.
///
///     s[n] = scale * (query . key[n]),  then softcap * tanh(s[n] / softcap)
///     y    = sum(exp(s[n]) * value[n]) / (sum(exp(s[n])) + exp(sink))
///
/// The operands are the queries, each fused step's, and then the rest of the signature. With latent rows, `values` is
/// their size.
template <forms::cache_form Cache, forms::visibility Visible, std::derived_from<head_step>... Step>
struct attention_of : std::conditional_t<sizeof...(Step) == 0, bare_attention, any_attention> {
  using cache_form = Cache;
  static constexpr bool sees_ahead = Visible::sees_ahead;
  static constexpr const char* name = "attention";
  static constexpr int window_operand = 4;
  static constexpr int keys_operand = Cache::is_latent ? detail::none : 1;
  using signature = tensor(tensor queries, cache keys, std::conditional_t<Cache::is_latent, number, cache> values,
                           number scale, number window, number softcap, number temperature, number temperature_span,
                           tensor sinks);
  static constexpr std::array operand_names{"queries", "keys",        "values",           "scale", "window",
                                            "softcap", "temperature", "temperature_span", "sinks"};

  static shape result(const operand& queries, const operand& keys, const operand& values, const operand& /*scale*/,
                      const operand& window, const operand& /*softcap*/, const operand& temperature,
                      const operand& temperature_span, const operand& sinks) {
    require(keys.number == 0 && (Cache::is_latent || values.number == 0),
            "what keep_rows keeps is for sparse_attention");
    require(window.number == 0 || !sees_ahead, "attention to a whole text has no window");
    any_attention::check_operands(queries, keys, values, window, temperature, temperature_span, sinks);
    return {value_size(keys, values), queries.shape.rows};
  }

 private:
  static int value_size(const operand& keys, const operand& values) {
    const int size = keys.shape.columns;
    require(size <= Cache::most_size, "heads of ", size,
            " values are not supported: the size must be a multiple of 8, up to ", Cache::most_size);
    require(Cache::is_latent || keys.shape == values.shape, "there are ", keys.shape.rows, " key heads of ", size,
            " but ", values.shape.rows, " value heads of ", values.shape.columns);
    const int own = Cache::is_latent ? values.whole_number(1, detail::lesser(size, widest_values)) : size;
    require((!Cache::is_latent && size <= largest_head) || (size % 32 == 0 && own % 32 == 0), "keys of ", size,
            " and values of ", own, " are not supported: wide heads and latent rows must be a multiple of 32");
    return own;
  }
};

template <class... Step> using attention = attention_of<forms::usual_heads, forms::causal, Step...>;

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

template <> struct interface_for<ops::no_store> {
  static constexpr op_interface value{};
};

template <class Cache, class Visible, class... Step> struct interface_for<ops::attention_of<Cache, Visible, Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::attention_of<Cache, Visible>, Step...>();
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
  /// Multiplies the scores by `1 + temperature * ln(1 + floor(position / temperature_span))`.
  number temperature{};
  number temperature_span{};
};

namespace detail {

/// The options follow the other operands.
template <operation Op>
constexpr tensor emit_attention(const attention_options& options, tensor_operand queries, auto... others) {
  builder& graph = *queries.graph;
  return function<Op>{}(queries, others..., or_zero(graph, options.scale), or_zero(graph, options.window),
                        or_zero(graph, options.softcap), or_zero(graph, options.temperature),
                        or_zero(graph, options.temperature_span), or_constant(graph, options.sinks, -1e30));
}

}  // namespace detail

constexpr void store(cache to, tensor_operand x) { function<ops::store<>>{}(x, to); }

template <forms::cache_form Cache = forms::usual_heads, forms::visibility Visible = forms::causal>
  requires(!Cache::is_latent)
constexpr tensor attention(tensor_operand queries, cache keys, cache values, const attention_options& options = {}) {
  return detail::emit_attention<ops::attention_of<Cache, Visible>>(options, queries, keys, values);
}

/// Attention to one cache, whose rows are the keys. The values are the first `value_size` of each.
template <forms::visibility Visible = forms::causal>
constexpr tensor latent_attention(tensor_operand queries, cache rows, number value_size,
                                  const attention_options& options = {}) {
  return detail::emit_attention<ops::attention_of<forms::latent_rows, Visible>>(options, queries, rows, value_size);
}

}  // namespace tgraph
