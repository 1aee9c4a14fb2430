#pragma once

#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/pointwise.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "support/back_end.hpp"
#include "support/reference.hpp"

// Attention alone: each token id names a query, a key and a value.
namespace tgraph::testing {
namespace attending {

struct attention_only {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("query_table")); }
  static constexpr tensor layer(builder& g, tensor x) {
    const auto keys = g.cache("keys");
    const auto values = g.cache("values");
    const auto size = g.number("head_size");
    store(keys, heads(embedding(g.matrix("key_table")), size));
    store(values, heads(embedding(g.matrix("value_table")), size));
    return merge(attention(heads(x, size), keys, values,
                           {g.number("scale"), g.number("window"), g.number("softcap"), g.vector("sinks")}));
  }
  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }
};

inline constexpr int vocabulary = 97;

struct setup {
  int head_size;
  int key_heads;
  int group;
  reference::attention_settings settings{};

  int key_width() const { return head_size * key_heads; }

  synthetic make() const {
    synthetic made;
    made.set("head_size", head_size);
    made.set("scale", settings.scale);
    made.set("window", settings.window);
    made.set("softcap", settings.softcap);
    const std::vector<float> sinks(settings.sinks.begin(), settings.sinks.end());
    made.add_floats("sinks.weight", sinks.empty() ? 1 : key_heads * group, sinks.empty() ? std::vector{-1e30F} : sinks);
    made.add_random("query_table.weight", key_width() * group, vocabulary, format_id::f16);
    made.add_random("key_table.weight", key_width(), vocabulary, format_id::f16);
    made.add_random("value_table.weight", key_width(), vocabulary, format_id::f16);
    return made;
  }

  rows expect(const checkpoint& file, std::span<const token> tokens) const {
    const auto gather = [&](const char* name) { return reference::gather(file.tensors.at(name), tokens); };
    return reference::attend(gather("query_table.weight"), gather("key_table.weight"), gather("value_table.weight"),
                             head_size, settings);
  }
};

/// Sequences of very different lengths gain a token each, alone and beside a prompt.
inline void check_many_sequences(loader load, const tolerances& limits, const checkpoint& file,
                                 std::span<const token> tokens, const rows& wanted) {
  constexpr int count = 20;
  model loaded = load(file, sized(400, 400, count));
  std::vector<sequence> texts;
  for (int i = 0; i < count; ++i) {
    texts.push_back(loaded.start());
    if (i > 0) texts[i].feed(tokens.first(i % 3 == 0 ? 20 * i : i));
  }
  for (const int prompt : {1, 30}) {
    std::vector<input> inputs;
    inputs.reserve(count);
    for (sequence& text : texts)
      inputs.push_back({&text, tokens.subspan(text.size(), inputs.size() == 4 ? prompt : 1)});
    double worst = 0;
    loaded.feed(inputs, [&](int /*input*/, int index, std::span<const float> got) {
      worst = std::max(worst, nmse({got.begin(), got.end()}, wanted[index]));
    });
    CHECK(worst <= limits.attention);
  }
}

inline void check_settings(loader load, const tolerances& limits) {
  const setup setups[] = {
      {64, 2, 2},
      {64, 1, 3, {0.31}},
      {80, 3, 1, {0, 1}},
      {128, 1, 4, {0, 16}},
      {32, 2, 11},
      {96, 2, 1, {0, 100}},
      {64, 1, 2, {0, 5000}},
      {64, 2, 1, {1, 0, 2.5}},
      {256, 1, 3, {0, 0, 0, {-2, 1.5, 6}}},
      {8, 2, 2, {0.9, 37, 3, {4, -1, 0, 2}}},
  };
  for (const setup& each : setups) {
    INFO("heads of " << each.head_size << ", scale " << each.settings.scale << ", window " << each.settings.window
                     << ", softcap " << each.settings.softcap);
    const checkpoint file = each.make().file;
    const std::vector<token> tokens = random_tokens(400, vocabulary);
    const rows wanted = each.expect(file, tokens);
    check_many_sequences(load, limits, file, tokens, wanted);
    for (const int batch : {28, 400}) {  // With the smaller, a window gives up its pages.
      INFO("batch " << batch);
      model loaded = load(file, sized(400, batch, 2));
      sequence first = loaded.start();
      sequence second = loaded.start();
      CHECK(worst_nmse(feed_showing_all(first, std::span(tokens).first(200)), wanted) <= limits.attention);
      CHECK(worst_nmse(feed_in_chunks(second, tokens, {1, 1, 1, 2, 131, 1, 7}), wanted) <= limits.attention);
      CHECK(worst_nmse(feed_in_chunks(first, std::span(tokens).subspan(200), {1}), wanted) <= limits.attention);
      first.truncate(400 - 28);  // A cache of a window keeps one batch more.
      CHECK(worst_nmse(feed_in_chunks(first, std::span(tokens).last(28), {1, 9}), wanted) <= limits.attention);
      first.truncate(150);  // Too far for it, so the tokens are computed again.
      CHECK(worst_nmse(feed_in_chunks(first, std::span(tokens).subspan(150, 30), {1, 8, 9}), wanted) <=
            limits.attention);
    }
  }
}

/// The sum of the values is far past what a half holds.
inline void check_long_sums(loader load, const tolerances& limits) {
  constexpr int count = 4096;
  const setup shape{64, 1, 2};
  synthetic made = shape.make();
  made.add_floats("key_table.weight", 64, std::vector<float>(64, 0.25F));
  made.add_floats("value_table.weight", 64, std::vector<float>(64, 100));
  sequence text = load(made.file, sized(count)).start();
  const observed seen = feed_in_chunks(text, std::vector<token>(count), {count - 10, 7, 1, 1, 1});
  CHECK(worst_nmse(seen, rows(count, row(128, 100))) <= limits.attention);
}

/// Token 0 gets a key and a value of NaN.
inline checkpoint poisoned(const setup& shape) {
  synthetic made = shape.make();
  for (const char* name : {"key_table.weight", "value_table.weight"}) {
    std::vector<float> table(shape.key_width(), std::numeric_limits<float>::quiet_NaN());
    for (int id = 1; id < vocabulary; ++id)
      for (const float value : decoded_row(made.file.tensors.at(name), id)) table.push_back(value);
    made.add_floats(name, shape.key_width(), table);
  }
  return made.file;
}

inline std::vector<token> clean_tokens(int count) {
  std::vector<token> tokens = random_tokens(count, vocabulary - 1);
  for (token& id : tokens) ++id;
  return tokens;
}

inline void check_hidden_cells(loader load, const tolerances& limits) {
  for (const std::size_t chunk : {1, 5, 40}) {
    INFO("chunks of " << chunk);
    std::vector<token> tokens = clean_tokens(150);

    const setup plain{64, 2, 2};
    checkpoint file = poisoned(plain);
    sequence withdrawn = load(file, sized(192)).start();
    withdrawn.feed(std::span(tokens).first(3));
    REQUIRE(std::isnan(withdrawn.feed(std::vector<token>(189))[0]));
    withdrawn.truncate(3);
    CHECK(worst_nmse(feed_in_chunks(withdrawn, std::span(tokens).subspan(3), {chunk}), plain.expect(file, tokens)) <=
          limits.attention);

    const setup windowed{64, 2, 2, {0, 16}};
    file = poisoned(windowed);
    std::fill_n(tokens.begin(), 70, 0);
    sequence passed = load(file, sized(150, 40)).start();
    REQUIRE(std::isnan(passed.feed(std::span(tokens).first(70 + 15))[0]));  // The last token that sees one.
    CHECK(worst_nmse(feed_in_chunks(passed, std::span(tokens).subspan(70 + 15), {chunk}),
                     windowed.expect(file, tokens)) <= limits.attention);
  }
}

}  // namespace attending

template <back_end BackEnd> void attention_follows_its_settings() {
  attending::check_settings(load_fused<BackEnd, attending::attention_only>, BackEnd::limits);
}

template <back_end BackEnd> void attention_sums_do_not_overflow() {
  attending::check_long_sums(load_fused<BackEnd, attending::attention_only>, BackEnd::limits);
}

template <back_end BackEnd> void attention_ignores_hidden_cells() {
  attending::check_hidden_cells(load_fused<BackEnd, attending::attention_only>, BackEnd::limits);
}

}  // namespace tgraph::testing
