#pragma once

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "support/back_end.hpp"
#include "support/reference.hpp"

// A whole mixture of experts, as a qwen3moe whose attention adds nothing.
namespace tgraph::testing::mixture {

struct sizes {
  int width;
  int inner;
  int experts;
  int used;
  format_id up;
  format_id down;
  bool is_packed = false;
};

inline constexpr int vocabulary = 40;

/// The router copies the first values of its input, which are far enough apart that no rounding changes a choice.
inline checkpoint make_file(const sizes& given) {
  const auto [width, inner, experts, used, up, down, is_packed] = given;
  synthetic made("qwen3moe");
  made.set("attention.head_count", 1);
  made.set("attention.key_length", 16);
  made.set("attention.layer_norm_rms_epsilon", 1e-6);
  made.set("expert_used_count", used);
  std::vector<float> table(vocabulary * width);
  for (int i = 0; i < std::ssize(table); ++i) {
    const int column = i % width;
    table[i] =
        column < experts ? 4.0F * static_cast<float>(column) / static_cast<float>(experts) - 2 : made.random.centred();
    if (column < experts) std::swap(table[i], table[i - made.random.below(column + 1)]);
  }
  made.add_floats("token_embd.weight", width, table);
  std::vector<float> router(experts * width);
  for (int i = 0; i < experts; ++i) router[i * width + i] = 1;
  made.add_floats("blk.0.ffn_gate_inp.weight", width, router);
  for (const char* name : {"attn_norm", "ffn_norm", "output_norm"})
    made.add_floats(std::string(name) + ".weight", width, std::vector<float>(width, 1));
  for (const char* name : {"attn_q_norm.weight", "attn_k_norm.weight"}) made.add_gain(name, 16);
  for (const char* name : {"attn_q.weight", "attn_k.weight", "attn_v.weight"}) made.add_matrix(name, width, 16);
  made.add_random("attn_output.weight", 16, width, format_id::f32, 0);
  const auto add_experts = [&](const std::string& name, int columns, int rows_each, format_id format, float gain) {
    made.add_random(name, columns, rows_each * given.experts, format, gain / std::sqrt(static_cast<float>(columns)));
    made.file.tensors.at(name).extents = {columns, rows_each, given.experts, 1};
  };
  if (is_packed) {
    add_experts("blk.0.ffn_gate_up_exps.weight", width, 2 * inner, up, 1);
  } else {
    add_experts("blk.0.ffn_gate_exps.weight", width, inner, up, 1);
    add_experts("blk.0.ffn_up_exps.weight", width, inner, up, 1);
  }
  add_experts("blk.0.ffn_down_exps.weight", inner, width, down, 16);  // So that the residual hides nothing.
  made.add_matrix("output.weight", width, vocabulary);
  return made.file;
}

/// The logits after each token of the vocabulary.
inline rows expect(const checkpoint& file, const sizes& given) {
  const row ones(given.width, 1);
  const auto product = [&](const char* name, int expert, int index, const row& x) {
    const stored_tensor& weights = file.tensors.at(std::string("blk.0.ffn_") + name + "_exps.weight");
    return reference::dot(reference::row_of(weights, expert * weights.extents[1] + index).data(), x.data(), x.size());
  };
  rows results;
  for (int id = 0; id < vocabulary; ++id) {
    row x = reference::row_of(file.tensors.at("token_embd.weight"), id);
    const row h = reference::normalise({x}, ones, 1e-6)[0];
    std::vector<int> chosen(given.experts);
    for (int i = 0; i < given.experts; ++i) chosen[i] = i;
    std::sort(chosen.begin(), chosen.end(), [&](int a, int b) { return h[a] > h[b]; });
    chosen.resize(given.used);
    double total = 0;
    for (const int expert : chosen) total += std::exp(h[expert]);
    for (const int expert : chosen) {
      row inner(given.inner);
      for (int i = 0; i < given.inner; ++i) {
        const double gate = product(given.is_packed ? "gate_up" : "gate", expert, i, h);
        const double up =
            given.is_packed ? product("gate_up", expert, given.inner + i, h) : product("up", expert, i, h);
        inner[i] = gate / (1 + std::exp(-gate)) * up;
      }
      for (int i = 0; i < given.width; ++i) x[i] += std::exp(h[expert]) / total * product("down", expert, i, inner);
    }
    results.push_back(x);
  }
  return reference::multiply(file, "output", reference::normalise(results, ones, 1e-6));
}

inline void check(loader load, const tolerances& limits) {
  using enum format_id;
  for (const sizes& given : {sizes{256, 768, 16, 8, q4_k, q6_k}, sizes{160, 96, 140, 3, q8_0, q8_0, true},
                             sizes{36, 21, 5, 2, f16, f32, true}, sizes{2304, 32, 3, 1, f16, f16}}) {
    INFO(given.width << " by " << given.inner);
    const checkpoint file = make_file(given);
    const rows by_token = expect(file, given);
    const std::vector<token> tokens = random_tokens(500, vocabulary);
    rows wanted;
    for (const token id : tokens) wanted.push_back(by_token[id]);
    const double limit = is_quantised(given.up) ? limits.quantised_model : limits.float_model;

    sequence text = load(file, sized(500)).start();
    const std::vector<std::size_t> chunks{1, 1, 2, 3, 8, 9, 16, 17, 1, 4, 129, 309};
    const observed seen = feed_in_chunks(text, tokens, chunks);
    CHECK(worst_nmse(seen, wanted) <= limit);
    text.truncate(0);
    CHECK((feed_in_chunks(text, tokens, chunks) == seen));
    for (const int count : {5, 64}) {
      text.truncate(0);
      CHECK(worst_nmse(feed_showing_all(text, std::span(tokens).first(count)), wanted) <= limit);
    }
  }
}

}  // namespace tgraph::testing::mixture
