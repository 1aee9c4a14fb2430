#pragma once

#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/ops/views.hpp>

#include <string>
#include <vector>

#include "support/delta_reference.hpp"

namespace tgraph::testing {

/// The recurrent ops as the kinds of one layer, so that they are compiled together. A token's row of the table has all
/// its operands, and the logits are the results.
struct recurrent_layers {
  enum kind { convolution, unit_convolution, visible_snapshots, stored_snapshots, mixer };
  static constexpr const char* layer_kinds[] = {"convolution", "unit", "visible", "stored", "mixer"};
  static constexpr double epsilon = 1e-3;

  static constexpr tensor embed(builder& g) { return embedding(g.matrix("table")); }
  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    const auto convolved = [&](tensor part, const char* name) { return convolve(part, g.vector(name), g.state(name)); };
    const auto unit = [&](tensor part) { return l2_norm(part, g.literal(epsilon)); };
    if (kind == convolution) return convolved(x, "kernel");
    if (kind == unit_convolution) return merge(unit(silu(convolved(heads(x, g.number("size")), "kernel"))));

    const auto flat = [&](const char* first, const char* count) { return slice(x, g.number(first), g.number(count)); };
    const auto padded = [&](const char* first, const char* count) {
      return slice(heads(flat(first, count), g.number("pitch")), g.literal(0), g.number("size"));
    };
    tensor queries = padded("queries", "key_count");
    tensor keys = padded("keys", "key_count");
    tensor values = padded("values", "value_count");
    if (kind == mixer) {
      queries = unit(silu(convolved(queries, "query_kernel")));
      keys = unit(convolved(keys, "key_kernel"));
      values = silu(convolved(values, "value_kernel"));
    }
    const auto [y, snapshots] =
        gated_delta_net(queries, keys, values, heads(flat("gates", "gate_count"), g.number("gates_a_head")),
                        flat("beta", "value_heads"), g.state("matrices"), {.is_grouped = g.number("is_grouped")});
    store(g.state("matrices"), snapshots);
    if (kind == visible_snapshots) return concat(merge(y), merge(snapshots));
    if (kind == stored_snapshots) return merge(y);
    return merge(rms_norm(y, g.vector("gain"), g.literal(epsilon)) * padded("result_gates", "value_count"));
  }

  /// Token `t` stands for `inputs[t]`.
  static synthetic weights(kind chosen, const rows& inputs) {
    synthetic made;
    made.set("layer_kind", chosen);
    std::vector<float> table;
    for (const row& each : inputs) table.insert(table.end(), each.begin(), each.end());
    made.add_floats("table.weight", static_cast<int>(inputs.front().size()), table);
    return made;
  }

  /// `padding` values follow each head, which makes its view strided. A mixer's result is gated by its raw values.
  static synthetic weights(kind chosen, const reference::delta_shape& shape,
                           const std::vector<reference::delta_token>& tokens, int padding = 0) {
    rows inputs;
    for (const reference::delta_token& each : tokens) {
      row& all = inputs.emplace_back();
      for (const row* part : {&each.queries, &each.keys, &each.values})
        for (auto head = part->begin(); head != part->end(); head += shape.size) {
          all.insert(all.end(), head, head + shape.size);
          all.insert(all.end(), padding, 1e9);
        }
      for (const row* part : {&each.gates, &each.beta}) all.insert(all.end(), part->begin(), part->end());
    }
    synthetic made = weights(chosen, inputs);
    const int pitch = shape.size + padding;
    const int keys = shape.key_heads * pitch;
    const int values = shape.value_heads * pitch;
    const int gates = shape.value_heads * shape.gates_a_head;
    for (const auto& [key, value] : {std::pair{"size", shape.size},
                                     {"pitch", pitch},
                                     {"value_heads", shape.value_heads},
                                     {"gates_a_head", shape.gates_a_head},
                                     {"is_grouped", int{shape.is_grouped}},
                                     {"key_count", keys},
                                     {"value_count", values},
                                     {"gate_count", gates},
                                     {"queries", 0},
                                     {"keys", keys},
                                     {"values", 2 * keys},
                                     {"result_gates", 2 * keys},
                                     {"gates", 2 * keys + values},
                                     {"beta", 2 * keys + values + gates}})
      made.set(key, value);
    return made;
  }
};

}  // namespace tgraph::testing
