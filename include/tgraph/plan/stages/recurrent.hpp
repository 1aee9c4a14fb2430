#pragma once

#include <tgraph/ops/recurrent.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::store_state> {
  input_view x;
  state_view to;

  explicit parameters(const stage_operands& operands) : x(operands.input("x")), to(operands.state("state")) {}
};

/// A convolution's operands. The slot of `history` after a token holds that token's `x`.
struct convolution_source {
  tgraph::shape shape;
  input_view x;
  int width;
  const float* kernel;
  state_view history;

  explicit convolution_source(const stage_operands& operands)
      : shape(operands["x"].shape),
        x(operands.input("x")),
        width(operands["kernel"].shape.columns),
        kernel(operands.vector("kernel")),
        history(operands.state("history")) {}

  /// The weight of the token that is `back` before the newest.
  TGRAPH_HOST_DEVICE const float* tap(int channel, int back) const { return kernel + (channel + 1) * width - 1 - back; }
};

struct convolution_parameters {
  convolution_source source;
  bool is_unit;  ///< Each row is then divided by its length, or by `epsilon` if that is greater.
  float epsilon;
  output_view y;
  input_view gate{};

  convolution_parameters(const stage_operands& operands, bool has_norm)
      : source(operands), is_unit(has_norm), epsilon(has_norm ? operands.number("epsilon") : 0), y(operands.output()) {}
};

template <class Activation> struct parameters<ops::convolution<Activation>> : convolution_parameters {
  explicit parameters(const stage_operands& operands) : convolution_parameters(operands, false) {}
};

template <class Activation> struct parameters<ops::unit_convolution<Activation>> : convolution_parameters {
  explicit parameters(const stage_operands& operands) : convolution_parameters(operands, true) {}
};

template <class Activation> struct parameters<ops::gated_convolution<Activation>> : convolution_parameters {
  explicit parameters(const stage_operands& operands) : convolution_parameters(operands, false) {
    gate = operands.input("gate", source.shape);
  }
};

/// All of a delta net but its queries, keys and values. A state is [value head][value][key].
struct delta_core {
  int size;  ///< Of a head.
  int key_heads;
  int value_heads;
  unsigned group;    ///< Value heads for each key head.
  int gates_a_head;  ///< 1, or `size`.
  input_view gates;
  input_view beta;
  state_view initial;  ///< A sequence's first token starts from zeros, whatever this holds.
  int snapshots;
  bool is_grouped;
  state_view stored{};  ///< Where the snapshots go. Without slots, they are `snapshot_rows`.
  output_view snapshot_rows{};
  output_view y;

  delta_core(const stage_operands& operands, shape keys, shape values, bool is_stored)
      : size(values.columns),
        key_heads(keys.rows),
        value_heads(values.rows),
        group(value_heads / key_heads),
        gates_a_head(operands["gates"].shape.size() / value_heads),
        gates(operands.input("gates")),
        beta(operands.input("beta")),
        initial(operands.state("initial")),
        snapshots(greater(operands.number<int>("snapshots"), initial.slots)),
        is_grouped(operands.number<bool>("is_grouped")),
        y(operands.output()) {
    if (is_stored) {
      stored = operands.state("stored");
      snapshots = stored.slots;
    } else {
      snapshot_rows = operands.output("snapshots");
    }
  }

  TGRAPH_HOST_DEVICE int key_head_of(int value_head) const {
    return static_cast<int>(is_grouped ? value_head / group : value_head % static_cast<unsigned>(key_heads));
  }

  /// True for one of the value heads that share a key head.
  TGRAPH_HOST_DEVICE bool leads_group(int value_head) const {
    return is_grouped ? value_head % group == 0 : value_head < key_heads;
  }

  TGRAPH_HOST_DEVICE int gate_of(int value_head, int column) const {
    return gates_a_head == 1 ? value_head : value_head * size + column;
  }

  /// A head's matrix before a token that is its sequence's first in the step, or null for zeros.
  TGRAPH_HOST_DEVICE const float* before(int sequence, int index, int head) const {
    return index > 0 ? initial.after(sequence, index - 1) + head * size * size : nullptr;
  }

  /// Where a head's matrix after a token goes.
  TGRAPH_HOST_DEVICE float* snapshot(int token, int sequence, int index, int head) const {
    return (stored.slots != 0 ? stored.after(sequence, index) : snapshot_rows.row(token)) + head * size * size;
  }
};

/// What the delta nets that get their queries, keys and values ready made have in common.
struct delta_net_parameters {
  shape key_shape;
  input_view queries;
  input_view keys;
  shape value_shape;
  input_view values;
  delta_core core;

  delta_net_parameters(const stage_operands& operands, bool is_stored)
      : key_shape(operands["keys"].shape),
        queries(operands.input("queries")),
        keys(operands.input("keys")),
        value_shape(operands["values"].shape),
        values(operands.input("values")),
        core(operands, key_shape, value_shape, is_stored) {}
};

template <> struct parameters<ops::gated_delta_net> : delta_net_parameters {
  explicit parameters(const stage_operands& operands) : delta_net_parameters(operands, false) {}
};

template <> struct parameters<ops::stored_delta_net> : delta_net_parameters {
  explicit parameters(const stage_operands& operands) : delta_net_parameters(operands, true) {}
};

template <class Queries, class Keys, class Values> struct parameters<ops::delta_mixer<Queries, Keys, Values>> {
  convolution_source queries;
  float query_epsilon;
  convolution_source keys;
  float key_epsilon;
  convolution_source values;
  delta_core core;
  const float* gain;
  float norm_epsilon;
  input_view gate;

  explicit parameters(const stage_operands& operands)
      : queries(operands.within("queries")),
        query_epsilon(operands.within("queries").number("epsilon")),
        keys(operands.within("keys")),
        key_epsilon(operands.within("keys").number("epsilon")),
        values(operands.within("values")),
        core(operands, keys.shape, values.shape, true),
        gain(operands.vector("gain")),
        norm_epsilon(operands.number("epsilon")),
        gate(operands.input("gate", values.shape)) {}
};

}  // namespace tgraph::detail
