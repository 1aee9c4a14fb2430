#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>
#include <tgraph/text/embedder.hpp>

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/errors.hpp"
#include "support/examination.hpp"
#include "support/synthetic_families.hpp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_sparse.hpp"

// However a family's tokens are put into steps, it gives what the CPU gives for each text alone. The conformance
// folders hold that to transformers.
namespace tgraph::testing {

/// The first text has `longest` tokens, and the others a few.
inline void family_serves_batches(const checkpoint& file, options wanted, int longest, double limit) {
  INFO(file.text("general.architecture"));
  constexpr int sequences = 20;
  wanted.context = longest + 80;
  model alone = load(file, {.device = device::cpu,
                            .context = wanted.context,
                            .cache_type = wanted.cache_type,
                            .prefill_type = prefill_type::floating_point});
  wanted.sequences = sequences;
  wanted.snapshots = 4;
  examination exam(load(file, wanted), families::vocabulary, [&](std::span<const token> tokens) {
    sequence text = alone.start();
    rows all;
    for (const auto& entry : feed_showing_all(text, tokens)) all.push_back(entry.second);
    return all;
  });
  for (const int count : {1, 1, 3, longest, 1, 1, 4}) exam.feed({count});
  exam.withdraw(0, 3);
  exam.add_fork_of(0);
  for (const std::vector<int>& counts : {std::vector{1, 1}, {2, 1, 35}, {1, 1, 1, 1, 1, 1}, {1, 0, 1, 17}})
    exam.feed(counts);
  exam.feed(std::vector(12, 1));
  exam.feed(std::vector(sequences, 1));
  CHECK(exam.error() <= limit);
}

/// A restored sequence, and one that shares a prefix, go on as the first does without computing it again.
inline void family_saves_and_shares(const checkpoint& file, options wanted, double limit) {
  INFO(file.text("general.architecture"));
  wanted.context = 400;
  wanted.sequences = 2;
  model loaded = load(file, wanted);
  const std::vector<token> tokens = random_tokens(290, families::vocabulary);
  const auto go_on = [&](sequence text) { return feed_in_chunks(text, std::span(tokens).subspan(203), {1, 1, 3, 30}); };
  sequence first = loaded.start();
  first.feed(std::span(tokens).first(203));
  const std::vector<std::uint8_t> saved = first.save();
  const observed expected = go_on(std::move(first));

  model other = load(file, wanted);
  sequence restored = other.restore(saved);
  CHECK(detail::model_access::feeder_of(other).sequences().uncached(0) == 0);
  for (const auto& [index, logits] : go_on(std::move(restored))) CHECK(nmse(logits, expected.at(index)) <= limit);

  token_generator generator(loaded, {.max_tokens = 4});
  std::vector<token> turns = tokens;
  std::ranges::copy(generator.complete(std::span(tokens).first(203)).tokens, turns.begin() + 203);
  const generation reusing = generator.complete(turns);
  CHECK(reusing.cached_tokens >= 203);
  CHECK(reusing.tokens == token_generator(other, {.max_tokens = 4, .shares_cache = false}).complete(turns).tokens);
}

inline void texts_share_steps(const checkpoint& file, options wanted, double limit) {
  std::vector<encoder_input> inputs(24);
  for (int i = 0; i < std::ssize(inputs); ++i)
    inputs[i] = {random_tokens(i % 7 == 3 ? 300 - 11 * i : 1 + i, families::vocabulary, i + 1), 5};
  wanted.context = 300;
  wanted.sequences = 16;
  wanted.embeddings = true;
  embedder shared(load(file, wanted));
  embedder alone(load(file, {.device = device::cpu, .context = 300, .embeddings = true}));
  const std::vector<std::vector<float>> together = shared.embed(inputs);
  const auto widened = [](const std::vector<float>& floats) { return row(floats.begin(), floats.end()); };
  REQUIRE(together.size() == inputs.size());
  CHECK(nmse(widened(together[0]), widened(together[1])) > 100 * limit);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    INFO("text " << i);
    const row expected = widened(alone.embed({&inputs[i], 1})[0]);
    CHECK(nmse(widened(together[i]), expected) <= limit);
    CHECK(nmse(widened(shared.embed({&inputs[i], 1})[0]), expected) <= limit);
  }
  inputs.back().tokens.resize(301);
  check_error([&] { shared.embed(inputs); }, {"301", "300"});
}

}  // namespace tgraph::testing
