#pragma once

#include <tgraph/tgraph.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "support/back_end.hpp"
#include "support/reference.hpp"

// The row-wise ops, the views and rope on several axes, in one graph. Their own maths is tested on arrays.
namespace tgraph::testing {
namespace small_ops {

struct medley {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("table")); }

  static constexpr tensor layer(builder& g, tensor x) {
    const auto grid = heads(x, g.literal(6));
    const auto left = heads(merge(copy(slice(grid, g.literal(1), g.literal(4)))), g.literal(4));
    const auto best = top_k(merge(slice(grid, g.literal(0), g.literal(1))), g.literal(2));
    const auto moved = scatter_rows(left, softmax(gather_rows(left, best)), argmax(transpose(slice_of_two(g, left))));
    const auto normed = layer_norm(transpose(grid), g.vector("gain"), g.vector("bias"), g.literal(0.01));
    const auto turned = rope<rope_mode::interleaved>(slice(x, g.literal(8), g.literal(12)), g.angles());
    return concat(concat(merge(moved), merge(l2_norm(normed, g.literal(1e-6)))), turned);
  }

  static constexpr tensor slice_of_two(builder& g, tensor x) { return copy(slice(x, g.literal(0), g.literal(2))); }
  static constexpr tensor head(builder& g, tensor x) { return x + cast<bfloat16>(g.literal(257)) * 0x1p-8; }
};

inline row expect(const row& x, const row& gain, const row& bias, const position& place) {
  const auto at = [&](int down, int across) { return x[6 * down + across]; };
  const auto ranked = [&](int across) {
    std::vector order{0, 1, 2, 3, 4};
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return at(a, across) > at(b, across); });
    return order;
  };
  row y;
  for (int i = 0; i < 20; ++i) y.push_back(at(i / 4, 1 + i % 4));
  for (int rank = 0; rank < 2; ++rank) {
    const int source = ranked(0)[rank];
    double total = 0;
    for (int i = 0; i < 4; ++i) total += std::exp(at(source, 1 + i));
    for (int i = 0; i < 4; ++i) y[4 * ranked(1 + rank)[0] + i] = std::exp(at(source, 1 + i)) / total;
  }
  for (int across = 0; across < 6; ++across) {
    double mean = 0;
    for (int down = 0; down < 5; ++down) mean += at(down, across) / 5;
    row column;
    for (int down = 0; down < 5; ++down) column.push_back(at(down, across) - mean);
    column = reference::normalise({column}, gain, 0.01)[0];
    for (int down = 0; down < 5; ++down) column[down] += bias[down];
    for (const double value : column) y.push_back(value / reference::length(column));
  }
  y.insert(y.end(), x.begin() + 8, x.begin() + 20);
  double* turned = &y[y.size() - 12];
  for (int pair = 0; pair < 6; ++pair) {  // The pairs take the axes in turn.
    const double angle = place[pair % 3] * std::pow(10000, -pair / 6.0);
    const double first =
        std::exchange(turned[pair], turned[pair] * std::cos(angle) - turned[pair + 6] * std::sin(angle));
    turned[pair + 6] = first * std::sin(angle) + turned[pair + 6] * std::cos(angle);
  }
  for (double& value : y) value += 1;
  return y;
}

inline void check(loader load) {
  synthetic made;
  made.add_random("table.weight", 30, 50, format_id::f16);
  made.add_gain("gain.weight", 5);
  made.add_gain("bias.weight", 5);
  const auto vector = [&](const char* name) { return reference::row_of(made.file.tensors.at(name)); };
  made.set("rope.dimension_count", 12);
  made.set_for_each_layer("rope.dimension_sections", {2, 2, 2, 0});
  const auto expected = [&](token id, const position& place) {
    return expect(reference::row_of(made.file.tensors.at("table.weight"), id), vector("gain.weight"),
                  vector("bias.weight"), place);
  };
  const std::vector<token> tokens = random_tokens(90, 50);
  rows wanted;
  for (int i = 0; i < std::ssize(tokens); ++i) wanted.push_back(expected(tokens[i], {i, i, i, 0}));

  model loaded = load(made.file, sized(91));
  sequence text = loaded.start();
  CHECK(worst_nmse(feed_showing_all(text, tokens), wanted) <= 1e-10);
  text.truncate(0);
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 1, 3, 20}), wanted) <=
        1e-10);  // Replayed graphs copy new values.

  const position place{1, 5, 9, 0};
  const input patch{.target = &text, .tokens = std::span(tokens).first(1), .positions = {&place, 1}};
  row got;
  loaded.feed(patch, [&](int /*input*/, int /*index*/, std::span<const float> logits) {
    got.assign(logits.begin(), logits.end());
  });
  CHECK(nmse(got, expected(tokens[0], place)) <= 1e-10);
}

}  // namespace small_ops

template <back_end BackEnd> void small_ops_run_in_a_graph() {
  small_ops::check(load_fused<BackEnd, small_ops::medley>);
}

}  // namespace tgraph::testing
