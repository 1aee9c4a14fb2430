#pragma once

#include <tgraph/runtime/load.hpp>

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/back_end.hpp"
#include "support/logits.hpp"
#include "support/random_graph.hpp"

namespace tgraph::testing {

inline void check_fusion(loader load, loader load_unfused, const tolerances& limits) {
  for (const shape size : {shape{8, 3}, shape{64, 5}}) {
    INFO(size.rows << " heads of " << size.columns);
    const checkpoint file = random_graph_weights(size.columns, size.rows, 53);
    const std::vector<token> tokens = random_tokens(75, 53);

    model unfused = load_unfused(file, sized(75));
    sequence plain = unfused.start();
    rows wanted;
    for (const auto& entry : feed_showing_all(plain, tokens)) wanted.push_back(entry.second);
    REQUIRE(nmse(wanted.front(), wanted.back()) > 1e-3);  // A graph that forgot its input would prove nothing.

    model fused = load(file, sized(75));
    CHECK(fused.plan().stages.size() < unfused.plan().stages.size());
    sequence text = fused.start();
    CHECK(worst_nmse(feed_showing_all(text, tokens), wanted) <= limits.fusion);
    text.truncate(0);
    CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 1, 2, 66, 1, 1, 1, 1}), wanted) <= limits.fusion);
  }
}

template <back_end BackEnd, int Seed> void random_graph_matches_unfused() {
  INFO("seed " << Seed);
  check_fusion(load_fused<BackEnd, random_graph<Seed>>, cpu::load<random_graph<Seed>, rules::unfused>, BackEnd::limits);
}

}  // namespace tgraph::testing
