// Shows what a delta net saves by writing its snapshots straight into the state, with the rule on and off.
#include <tgraph/ops/heads.hpp>
#include <tgraph/runtime/load.cuh>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "support/synthetic.hpp"
#include "timing.cuh"

using namespace tgraph;

namespace {

// Qwen3.5-9B's.
constexpr int head_size = 128;
constexpr int key_heads = 16;
constexpr int value_heads = 32;
constexpr int layers = 24;

/// Layers of nothing but a delta net. Each takes the last one's result as its values.
struct delta_nets {
  static constexpr tensor embed(builder& g) { return heads(embedding(g.matrix("table")), g.literal(head_size)); }

  static constexpr tensor layer(builder& g, tensor x) {
    const auto [y, snapshots] = gated_delta_net(g.vector("keys"), g.vector("keys"), x, g.vector("gates"),
                                                g.vector("beta"), g.state("matrices"));
    store(g.state("matrices"), merge(snapshots));
    return y;
  }

  static constexpr tensor head(builder& g, tensor x) { return copy(slice(x, g.literal(0), g.literal(1))); }
};

constexpr auto with_rule = rule_set<rules::viewed_snapshots_into_state>;

checkpoint make_weights() {
  testing::synthetic made;
  made.set("block_count", layers);
  made.add_random("table.weight", value_heads * head_size, 16);
  made.add_matrix("keys.weight", head_size, key_heads);
  made.file.add_floats("gates.weight", std::vector(value_heads, -0.1F));
  made.file.add_floats("beta.weight", std::vector(value_heads, 0.5F));
  return made.file;
}

/// The median time of a step that keeps a snapshot for each of its tokens, for each layer.
template <const auto& Rules> double microseconds_a_layer(int tokens) {
  constexpr int steps = 201;
  const options wanted{.lowering = lowering::kernels, .context = steps * tokens, .batch = tokens, .snapshots = tokens};
  sequence text = gpu::load<delta_nets, Rules>(make_weights(), wanted).start();
  std::vector<double> times(steps);
  for (double& time : times) {
    const std::vector<token> ids = testing::random_tokens(tokens, 16, text.size());
    const auto start = std::chrono::steady_clock::now();
    text.feed(ids);
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[steps / 2] / layers;
}

}  // namespace

int main() {
  return benchmarks::run([] {
    std::printf("microseconds a layer\ntokens  rule off  rule on\n");
    for (const int tokens : {1, 4})
      std::printf("%6d  %8.2f  %7.2f\n", tokens, microseconds_a_layer<rules::unfused>(tokens),
                  microseconds_a_layer<with_rule>(tokens));
  });
}
