#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "support/logits.hpp"
#include "support/synthetic.hpp"

// The maths in double, written from its definitions. Only the decoding of weights comes from the library.
namespace tgraph::testing::reference {

inline row row_of(const stored_tensor& tensor, std::int64_t index = 0) {
  const std::vector<float> values = decoded_row(tensor, index);
  return {values.begin(), values.end()};
}

inline rows gather(const stored_tensor& table, std::span<const token> tokens) {
  rows result;
  for (const token id : tokens) result.push_back(row_of(table, id));
  return result;
}

inline double dot(const double* a, const double* b, std::size_t size) {
  double sum = 0;
  for (std::size_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

inline double length(const row& x) { return std::sqrt(dot(x.data(), x.data(), x.size())); }

/// By the matrix `NAME.weight`, plus `NAME.bias` if there is one.
inline rows multiply(const checkpoint& file, const std::string& name, const rows& inputs) {
  const stored_tensor& matrix = file.tensors.at(name + ".weight");
  const stored_tensor* bias = file.find_tensor(name + ".bias");
  rows result(inputs.size(), bias != nullptr ? row_of(*bias) : row(matrix.rows()));
  for (std::int64_t output = 0; output < matrix.rows(); ++output) {
    const row weights = row_of(matrix, output);
    for (std::size_t t = 0; t < inputs.size(); ++t)
      result[t][output] += dot(weights.data(), inputs[t].data(), weights.size());
  }
  return result;
}

inline rows normalise(rows inputs, const row& gain, double epsilon) {
  for (row& x : inputs) {
    const double root = std::sqrt(dot(x.data(), x.data(), x.size()) / static_cast<double>(x.size()) + epsilon);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / root;
  }
  return inputs;
}

/// Turns the neighbouring pairs among each head's first `dimensions` values.
inline rows turn(rows inputs, std::size_t head_size, std::size_t dimensions, double base) {
  for (std::size_t position = 0; position < inputs.size(); ++position)
    for (std::size_t i = 0; i < dimensions; i += 2) {
      const double angle =
          static_cast<double>(position) * std::pow(base, -static_cast<double>(i) / static_cast<double>(dimensions));
      row& x = inputs[position];
      for (std::size_t at = i; at < x.size(); at += head_size) {
        const double first = x[at];
        x[at] = first * std::cos(angle) - x[at + 1] * std::sin(angle);
        x[at + 1] = first * std::sin(angle) + x[at + 1] * std::cos(angle);
      }
    }
  return inputs;
}

struct attention_settings {
  double scale = 0;
  int window = 0;
  double softcap = 0;
  row sinks{};
};

/// Scores stay small in tests, so no maximum is subtracted.
inline rows attend(const rows& queries, const rows& keys, const rows& values, std::size_t size,
                   const attention_settings& settings = {}) {
  const std::size_t group = queries[0].size() / keys[0].size();
  const double scale = settings.scale != 0 ? settings.scale : 1 / std::sqrt(static_cast<double>(size));
  rows result(queries.size(), row(queries[0].size()));
  for (int t = 0; t < std::ssize(queries); ++t)
    for (std::size_t head = 0; head < queries[t].size() / size; ++head) {
      const std::size_t shared = head / group * size;
      double* y = &result[t][head * size];
      double total = settings.sinks.empty() ? 0 : std::exp(settings.sinks[head]);
      for (int n = t; n >= 0 && (settings.window == 0 || t - n < settings.window); --n) {
        double score = scale * dot(&queries[t][head * size], &keys[n][shared], size);
        if (settings.softcap != 0) score = settings.softcap * std::tanh(score / settings.softcap);
        const double weight = std::exp(score);
        total += weight;
        for (std::size_t i = 0; i < size; ++i) y[i] += weight * values[n][shared + i];
      }
      for (std::size_t i = 0; i < size; ++i) y[i] /= total;
    }
  return result;
}

inline void add_to(rows& sums, const rows& terms) {
  for (std::size_t t = 0; t < sums.size(); ++t)
    for (std::size_t i = 0; i < sums[t].size(); ++i) sums[t][i] += terms[t][i];
}

/// The logits after each token.
inline rows llama(const checkpoint& file, std::span<const token> tokens) {
  const auto size = static_cast<std::size_t>(file.number("llama.attention.key_length"));
  const auto norm = [&](const rows& x, const std::string& name) {
    return normalise(x, row_of(file.tensors.at(name + ".weight")),
                     file.number("llama.attention.layer_norm_rms_epsilon"));
  };
  const auto rope = [&](const rows& x) {
    return turn(x, size, static_cast<std::size_t>(file.number("llama.rope.dimension_count")),
                file.number("llama.rope.freq_base"));
  };

  rows x = gather(file.tensors.at("token_embd.weight"), tokens);
  for (int layer = 0; layer < file.number("llama.block_count"); ++layer) {
    const std::string block = "blk." + std::to_string(layer) + ".";
    const auto times = [&](const char* name, const rows& input) { return multiply(file, block + name, input); };
    rows h = norm(x, block + "attn_norm");
    add_to(x,
           times("attn_output", attend(rope(times("attn_q", h)), rope(times("attn_k", h)), times("attn_v", h), size)));

    h = norm(x, block + "ffn_norm");
    const rows gate = times("ffn_gate", h);
    rows up = times("ffn_up", h);
    for (std::size_t t = 0; t < up.size(); ++t)
      for (std::size_t i = 0; i < up[t].size(); ++i) up[t][i] *= gate[t][i] / (1 + std::exp(-gate[t][i]));
    add_to(x, times("ffn_down", up));
  }
  return multiply(file, file.find_tensor("output.weight") != nullptr ? "output" : "token_embd", norm(x, "output_norm"));
}

}  // namespace tgraph::testing::reference
