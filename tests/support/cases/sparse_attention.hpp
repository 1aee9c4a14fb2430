#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/ops/sparse_attention.hpp>

#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "support/back_end.hpp"
#include "support/reference.hpp"

// An indexer and its attention alone. The indexer's tables have small whole numbers, so every back end has the same
// scores, with many ties.
namespace tgraph::testing::sparse {

inline constexpr int vocabulary = 97;
inline constexpr int size = 64;
inline constexpr int ratio = 4;

template <bool Turns> struct indexed_attention {
  static constexpr tensor looked_up(builder& g, const char* table) {
    const auto x = heads(embedding(g.matrix(table)), g.literal(size));
    return Turns ? rope<rope_mode::neox>(rms_norm(x, g.vector("gain"), g.literal(1e-6)), g.angles()) : x;
  }

  static constexpr tensor embed(builder& g) { return embedding(g.matrix("queries")); }

  static constexpr tensor layer(builder& g, tensor /*x*/) {
    const auto rows = keep_rows(g.cache("rows"), looked_up(g, "rows"));
    const auto keys = keep_rows(g.cache("keys"), looked_up(g, "index_keys"), g.literal(ratio));
    const auto list = best_blocks(looked_up(g, "index_queries"), keys, g.number("listed"));
    return merge(sparse_attention(looked_up(g, "queries"), {rows, rows}, {{rows, rows}, g.literal(ratio), list}));
  }

  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }
};

inline checkpoint make_file(int listed) {
  synthetic made;
  made.set("listed", listed);
  made.set("context_length", 1 << 14);
  made.set("rope.dimension_count", size);
  made.add_gain("gain.weight", size);
  made.add_random("queries.weight", 2 * size, vocabulary, format_id::f16);
  made.add_random("rows.weight", size, vocabulary, format_id::f16);
  for (const auto& [name, columns] : {std::pair{"index_keys.weight", size}, {"index_queries.weight", 3 * size}}) {
    std::vector<float> values;
    for (const token each : random_tokens(columns * vocabulary, 5, columns))
      values.push_back(static_cast<float>(each - 2));
    made.add_floats(name, columns, values);
  }
  return made.file;
}

inline double dot(const float* a, const float* b) { return std::inner_product(a, a + size, b, 0.0); }

/// The result for the last of the tokens.
inline row expect(const checkpoint& file, std::span<const token> tokens, int listed) {
  const auto look_up = [&](const char* name, token id) { return decoded_row(file.tensors.at(name), id); };
  const int blocks = static_cast<int>(tokens.size()) / ratio;
  const std::vector<float> asking = look_up("index_queries.weight", tokens.back());
  std::vector<std::pair<double, int>> ranking;
  for (int block = 0; block < blocks; ++block) {
    const std::vector<float> key = look_up("index_keys.weight", tokens[ratio * block + ratio - 1]);
    double score = 0;
    for (std::size_t at = 0; at < asking.size(); at += size) score += std::max(0.0, dot(&asking[at], key.data()));
    ranking.emplace_back(-score, block);
  }
  std::ranges::sort(ranking);
  std::vector<token> seen(tokens.begin() + std::ptrdiff_t{ratio} * blocks, tokens.end());
  for (int rank = 0; rank < std::min(listed, blocks); ++rank)
    std::ranges::copy(tokens.subspan(std::size_t{ratio} * ranking[rank].second, ratio), std::back_inserter(seen));

  const std::vector<float> queries = look_up("queries.weight", tokens.back());
  row result(queries.size());
  for (std::size_t at = 0; at < queries.size(); at += size) {
    double total = 0;
    for (const token id : seen) {
      const std::vector<float> own = look_up("rows.weight", id);
      const double weight = std::exp(dot(&queries[at], own.data()) / std::sqrt(size));
      total += weight;
      for (int i = 0; i < size; ++i) result[at + i] += weight * own[i];
    }
    for (int i = 0; i < size; ++i) result[at + i] /= total;
  }
  return result;
}

inline void check_listed_blocks(loader load, double limit) {
  for (const auto& [listed, length] : {std::pair{3, 90}, {40, 700}, {512, 9000}}) {
    const checkpoint file = make_file(listed);
    const std::vector<token> tokens = random_tokens(length, vocabulary, listed);
    sequence text = load(file, sized(length)).start();
    for (const int count : {1, 2, 1, 1, length - 40, 1, 1, 1, 1, 4, 7, 20}) {
      const std::span<const float> got = text.feed(std::span(tokens).subspan(text.size(), count));
      CAPTURE(listed, text.size());
      CHECK(nmse({got.begin(), got.end()}, expect(file, text.tokens(), listed)) <= limit);
    }
  }
}

template <back_end BackEnd> void attends_to_the_best_blocks() {
  check_listed_blocks(load_fused<BackEnd, indexed_attention<false>>, BackEnd::limits.attention);
}

}  // namespace tgraph::testing::sparse
