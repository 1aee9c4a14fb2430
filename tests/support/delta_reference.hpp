#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <vector>

#include "support/reference.hpp"

// The recurrent ops in double, written from their definitions.
namespace tgraph::testing::reference {

struct delta_shape {
  int size = 16;
  int key_heads = 2;
  int value_heads = 4;
  int gates_a_head = 1;
  bool is_grouped = false;
};

struct delta_token {
  row queries;
  row keys;
  row values;
  row gates;
  row beta;
};

/// One sequence's matrices, which start as zeros.
class delta_net {
 public:
  explicit delta_net(const delta_shape& shape)
      : shape_(shape), matrices_(static_cast<std::size_t>(shape.value_heads) * shape.size * shape.size) {}

  row step(const delta_token& token) {
    const auto [size, key_heads, value_heads, gates_a_head, is_grouped] = shape_;
    row y;
    row decays(size);
    for (int head = 0; head < value_heads; ++head) {
      const int first_key = size * (is_grouped ? head / (value_heads / key_heads) : head % key_heads);
      const double* key = &token.keys[first_key];
      for (int i = 0; i < size; ++i) decays[i] = std::exp(token.gates[head * gates_a_head + i % gates_a_head]);
      for (int j = head * size; j < (head + 1) * size; ++j) {
        double* own = &matrices_[j * size];
        for (int i = 0; i < size; ++i) own[i] *= decays[i];
        const double delta = token.beta[head] * (token.values[j] - dot(own, key, size));
        for (int i = 0; i < size; ++i) own[i] += delta * key[i];
        y.push_back(dot(own, &token.queries[first_key], size) / std::sqrt(size));
      }
    }
    return y;
  }

  const row& matrices() const { return matrices_; }

 private:
  delta_shape shape_;
  row matrices_;
};

inline rows convolve(const rows& inputs, const stored_tensor& kernel, std::invocable<double> auto activation) {
  rows result(inputs.size());
  for (std::int64_t channel = 0; channel < kernel.rows(); ++channel) {
    const row taps = row_of(kernel, channel);
    for (std::size_t t = 0; t < inputs.size(); ++t) {
      double total = 0;
      for (std::size_t back = 0; back < taps.size() && back <= t; ++back)
        total += taps[taps.size() - 1 - back] * inputs[t - back][channel];
      result[t].push_back(activation(total));
    }
  }
  return result;
}

inline row unit_heads(row x, int size, double epsilon) {
  for (std::size_t first = 0; first < x.size(); first += size) {
    const double length = std::max(std::sqrt(dot(&x[first], &x[first], size)), epsilon);
    for (int i = 0; i < size; ++i) x[first + i] /= length;
  }
  return x;
}

}  // namespace tgraph::testing::reference
