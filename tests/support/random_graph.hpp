#pragma once

#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/rope.hpp>

#include <string>

#include "support/synthetic.hpp"

namespace tgraph::testing {

/// Grows a layer from a seed. All of its values have one width, so that any can feed any op. Each random number is
/// drawn in a statement of its own, since compilers evaluate operands in different orders.
class graph_grower {
 public:
  static constexpr const char* matrices[] = {"first", "second", "third", "fourth", "fifth"};

  constexpr graph_grower(builder& graph, tensor input, int seed) : graph_(&graph), random_(seed) { keep(input); }

  constexpr tensor grow() {
    const int attention_step = random_.below(steps);
    for (int step = 0; step < steps; ++step) keep(step == attention_step ? attend() : any_step());
    tensor sum = values_[steps];
    for (int i = 0; i < steps; ++i)
      if (!is_read_[i]) sum = sum + values_[i];
    return sum;
  }

 private:
  static constexpr int steps = 9;

  constexpr void keep(tensor made) { values_[count_++] = made; }

  /// Mostly the newest value, which makes chains. The others make forks.
  constexpr tensor pick() { return read(random_.below(3) != 0 ? count_ - 1 : random_.below(count_)); }
  constexpr tensor read(int index) {
    is_read_[index] = true;
    return values_[index];
  }

  constexpr tensor project(tensor x) { return graph_->matrix(matrices[random_.below(5)]) * x; }
  constexpr tensor norm(tensor x, const char* gain) { return rms_norm(x, graph_->vector(gain), graph_->literal(0.01)); }
  constexpr tensor maybe_norm(tensor x) { return random_.below(2) == 0 ? norm(x, "gain") : x; }

  constexpr tensor activate(tensor x) {
    switch (random_.below(4)) {
      case 0: return silu(x);
      case 1: return gelu(x);
      case 2: return sigmoid(x);
      default: return tanh(x);
    }
  }

  constexpr tensor combine(tensor a, tensor b) {
    switch (random_.below(4)) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return b - a;
      default: return a * tanh(b);
    }
  }

  constexpr tensor with_constant(tensor x) {
    const vector gain = graph_->vector("gain");
    switch (random_.below(4)) {
      case 0: return gain - x;
      case 1: return x * (gain * gain + -0.25);
      case 2: return scale(x, graph_->number("factor"), graph_->literal(0.125));
      default: return gain * x + 0.5;
    }
  }

  constexpr tensor in_heads(tensor whole) {
    tensor x = heads(whole, graph_->number("head_size"));
    for (int left = random_.below(3); left >= 0; --left) {
      switch (random_.below(6)) {
        case 0: x = x * graph_->vector("head_gain") - graph_->vector("for_each_head"); break;
        case 1:
        case 2: x = norm(x, "head_gain"); break;
        case 3: x = rope<rope_mode::normal>(x, graph_->angles()); break;
        case 4: x = rope<rope_mode::neox>(x, graph_->angles()); break;
        default: break;
      }
    }
    return x;
  }

  constexpr tensor attend() {
    const tensor x = maybe_norm(pick());
    const auto keys = graph_->cache("keys");
    const auto values = graph_->cache("values");
    const tensor key = in_heads(project(x));
    store(keys, key);
    store(values, in_heads(random_.below(3) == 0 ? pick() : project(x)));
    const tensor mixed = attention(in_heads(project(x)), keys, values);
    return merge(random_.below(3) == 0 ? mixed + key : mixed);
  }

  constexpr tensor any_step() {
    const tensor x = pick();
    switch (random_.below(8)) {
      case 0: return project(maybe_norm(x));
      case 1: return activate(x);
      case 2: return with_constant(x);
      case 3: return merge(in_heads(x));
      case 4: return combine(x, read(random_.below(count_)));
      case 5: return combine(x, project(x));
      case 6: return norm(x, "gain");
      default: {
        const tensor input = maybe_norm(x);
        const tensor gate = activate(project(input));
        return gate * project(input);
      }
    }
  }

  builder* graph_;
  random_numbers random_;
  tensor values_[steps + 1]{};
  bool is_read_[steps + 1]{};
  int count_ = 0;
};

template <int Seed> struct random_graph {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("token_embd")); }
  static constexpr tensor layer(builder& g, tensor x) { return graph_grower(g, x, Seed).grow(); }
  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }
};

/// Two layers of weights that suit every seed.
inline checkpoint random_graph_weights(int head_size, int head_count, int vocabulary) {
  const int width = head_size * head_count;
  synthetic made;
  made.set("block_count", 2);
  made.set("head_size", head_size);
  made.set("rope.dimension_count", head_size >> 1);
  made.set_for_each_layer("factor", {0.75, -1.25});
  made.add_random("token_embd.weight", width, vocabulary);
  for (const std::string block : {"blk.0.", "blk.1."}) {
    for (const char* name : graph_grower::matrices) made.add_matrix(block + name + ".weight", width, width);
    made.add_random(block + "second.bias", width, 1);
    made.add_gain(block + "gain.weight", width);
    made.add_gain(block + "head_gain.weight", head_size);
    made.add_random(block + "for_each_head.weight", 1, head_count);
  }
  return made.file;
}

}  // namespace tgraph::testing
