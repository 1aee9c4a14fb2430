#pragma once

#include <tgraph/io/gguf.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/logits.hpp"
#include "support/random.hpp"
#include "support/synthetic_nextn.hpp"

// Drafts and the head that makes them. `where` names the device and the lowering.
namespace tgraph::testing {

inline model load_drafting(options where, draft kind, int context = 256) {
  where.draft = kind;
  where.context = context;
  where.sequences = 2;
  if (where.threads == 0) where.threads = 1;
  return load(synthetic_nextn().file, where);
}

inline void check_some_drafts_accepted(int accepted, int drafted) {
  CHECK(accepted > 0);
  CHECK(accepted < drafted);
}

/// What a model gives for each token.
struct all_results {
  row logits;
  std::vector<float> hidden;

  all_results(model& loaded, std::span<const token> tokens, std::span<const float> fed, std::size_t tokens_a_feed) {
    const std::size_t size = loaded.info().hidden_size;
    hidden.resize(tokens.size() * size);
    sequence text = loaded.start();
    for (std::size_t first = 0; first < tokens.size(); first += tokens_a_feed) {
      const std::size_t count = std::min(tokens_a_feed, tokens.size() - first);
      const input next{.target = &text,
                       .tokens = tokens.subspan(first, count),
                       .outputs = static_cast<int>(count),
                       .fed = fed.empty() ? fed : fed.subspan(first * size, count * size),
                       .hidden = std::span(hidden).subspan(first * size, count * size)};
      loaded.feed(next, [&](int /*input*/, int /*index*/, std::span<const float> got) {
        logits.insert(logits.end(), got.begin(), got.end());
      });
    }
  }

  /// What a head is fed with the same tokens.
  std::vector<float> delayed(int size) const {
    std::vector<float> states(size);
    states.insert(states.end(), hidden.begin(), hidden.end() - size);
    return states;
  }
};

template <class T> std::vector<T> values_in(const checkpoint& file, const char* name) {
  const std::span bytes = file.tensors.at(name).bytes;
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline void nextn_conforms(options where, const std::string& name) {
  const char* folder = std::getenv("TGRAPH_CONFORMANCE_DIR");
  if (folder == nullptr || *folder == '\0') SKIP("TGRAPH_CONFORMANCE_DIR is not set");
  const std::string path = folder + ("/models/" + name);
  const checkpoint expected = read_gguf(path + ".expected.gguf");
  const std::vector<token> tokens = values_in<token>(expected, "tokens");
  const auto error_in = [&](const auto& got, const char* tensor) {
    const std::vector<float> wanted = values_in<float>(expected, tensor);
    return nmse({got.begin(), got.end()}, {wanted.begin(), wanted.end()});
  };

  where.draft = draft::mtp;
  model trunk = load(read_gguf(path + ".gguf"), where);
  for (const std::size_t tokens_a_feed : {24, 4, 1}) {
    CAPTURE(name, tokens_a_feed);
    const all_results own(trunk, tokens, {}, tokens_a_feed);
    const all_results next(*trunk.drafter(), tokens, own.delayed(trunk.info().hidden_size), tokens_a_feed);
    CHECK(error_in(own.logits, "logits") <= expected.number("max_nmse"));
    CHECK(error_in(own.hidden, "hidden") <= expected.number("max_nmse"));
    CHECK(error_in(next.logits, "nextn.logits") <= expected.number("max_nmse"));
    CHECK(error_in(next.hidden, "nextn.hidden") <= expected.number("max_nmse"));
  }
}

/// Each token must be the likeliest when the text is decoded without drafts, or nearly tied with it.
inline void greedy_drafts_change_nothing(const options& where, draft kind) {
  model plain = load_drafting(where, draft::none);
  model loaded = load_drafting(where, kind);
  token_generator generator(loaded, {.max_tokens = 30, .adapts_drafts = false});
  std::vector<token> text;
  int accepted = 0, drafted = 0;
  for (int turn = 0; turn < 5; ++turn) {
    if (turn == 3) text.resize(20);
    text = text + random_tokens(25, 4, turn);
    const generation answer = generator.complete(text);
    REQUIRE(answer.tokens.size() == 30);
    sequence reference = plain.start();
    std::span<const float> logits = reference.feed(text);
    for (const token id : answer.tokens) {
      CHECK(logits[id] >= std::ranges::max(logits) - 0.01F);
      logits = reference.feed(id);
    }
    text = text + answer.tokens;
    accepted += answer.accepted_tokens;
    drafted += answer.drafted_tokens;
  }
  check_some_drafts_accepted(accepted, drafted);
}

/// Counts the 81 answers of four tokens from three, against their exact odds.
inline void sampled_drafts_keep_the_distribution(const options& where, draft kind) {
  constexpr int length = 4, choices = 3, rounds = 1000;
  constexpr float temperature = 1.5F;
  const std::vector<token> prompt{0, 0, 1, 1, 2, 2, 0, 2, 1, 0};  // Every pair is there to be looked up.
  model loaded = load_drafting(where, kind, 64);
  token_generator generator(loaded, {.sampling = {.temperature = temperature, .seed = 7, .vocabulary = choices},
                                     .max_tokens = length,
                                     .adapts_drafts = false});
  std::map<std::vector<token>, int> counts;
  int accepted = 0, drafted = 0;
  for (int round = 0; round < rounds; ++round) {
    const generation answer = generator.complete(prompt);
    ++counts[answer.tokens];
    accepted += answer.accepted_tokens;
    drafted += answer.drafted_tokens;
  }
  check_some_drafts_accepted(accepted, drafted);

  double chi_squared = 0;
  for (int code = 0; code < 81; ++code) {
    const std::vector<token> answer{code / 27, code / 9 % 3, code / 3 % 3, code % 3};
    sequence text = loaded.start();
    std::span<const float> logits = text.feed(prompt);
    double expected = rounds;
    for (const token id : answer) {
      double total = 0;
      for (const float logit : logits.first(choices)) total += std::exp((logit - logits[id]) / temperature);
      expected /= total;
      logits = text.feed(id);
    }
    chi_squared += (counts[answer] - expected) * (counts[answer] - expected) / expected;
  }
  CHECK(chi_squared < 136);  // Of 80 degrees of freedom, once in 10,000.
}

inline void the_head_borrows_the_trunks_matrices(options where) {
  constexpr std::size_t table_bytes = 4096 * 128 * sizeof(float);
  const checkpoint file = synthetic_nextn(4096).file;
  const std::size_t alone = describe(file, where).memory.weights;
  where.draft = draft::mtp;
  const memory_report described = describe(file, where).memory;
  CHECK(described.weights > alone);
  CHECK(described.weights < alone + table_bytes);
  CHECK(load(file, where).plan().memory.total() == described.total());

  const std::vector<token> tokens = random_tokens(5, 4096);
  const std::vector<float> fed(5 * 128, 1);
  std::optional<model> trunk = load(synthetic_nextn(4096).file, where);
  model head = *trunk->drafter();
  const row wanted = all_results(head, tokens, fed, 1).logits;
  trunk.reset();
  const model other = load(synthetic_nextn(4000).file, where);  // It would take over the freed memory.
  CHECK(all_results(head, tokens, fed, 1).logits == wanted);
}

}  // namespace tgraph::testing
