#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/cases/mixture.hpp"
#include "support/reference.hpp"
#include "support/synthetic_hybrid.hpp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_nextn.hpp"

// Stock models that are split, against the reference or against one device. `where` names the device.
namespace tgraph::testing {

inline options split_into(options where, std::vector<double> shares, split_mode mode = split_mode::tensor) {
  where.split = std::move(shares);
  where.split_mode = mode;
  return where;
}

inline options each_split(const options& where) {
  const int way = GENERATE(0, 1, 2);
  return split_into(where, way == 1 ? std::vector<double>{3, 1, 1, 2, 1} : std::vector<double>{1, 1, 1},
                    way == 2 ? split_mode::layer : split_mode::tensor);
}

inline observed run_in_chunks(const checkpoint& file, const options& wanted, std::span<const token> tokens) {
  sequence text = load(file, wanted).start();
  return feed_in_chunks(text, tokens, {1, 1, 1, 4, 4, 4, 30});
}

inline void check_llama_split(const llama_shape& shape, const options& wanted, double limit) {
  const checkpoint file = synthetic_llama(shape).file;
  const std::vector<token> tokens = random_tokens(90, shape.vocabulary);
  CHECK(worst_nmse(run_in_chunks(file, wanted, tokens), reference::llama(file, tokens)) <= limit);
}

/// Two key heads are copied, and four query heads leave a rank with nothing. Every matrix has a bias, which must count
/// once.
inline void splits_match_the_reference(const options& where) {
  const options wanted = each_split(where);
  check_llama_split({.layers = 3, .has_biases = true}, wanted, 2e-5);
  check_llama_split({.key_heads = 5, .group = 3, .width = 37, .vocabulary = 3, .is_tied = true}, wanted, 2e-5);
  check_llama_split({.head_size = 64,
                     .key_heads = 4,
                     .width = 256,
                     .feed_forward = 1024,
                     .formats = {format_id::q8_0, format_id::q6_k}},
                    wanted, 2e-3);
}

/// A rank's memory holds NaN from an earlier step, and its slices are empty.
inline void an_empty_rank_adds_true_zeros(const options& where) {
  const checkpoint file = synthetic_llama().file;
  model loaded = load(file, split_into(where, {1, 1, 1}));
  sequence text = loaded.start();
  const std::vector<float> poison(std::size_t{40} * loaded.info().embedding_size, NAN);
  const input bad{.target = &text, .embeddings = poison};
  loaded.feed(bad, [](int /*input*/, int /*index*/, std::span<const float> logits) { CHECK(std::isnan(logits[0])); });
  text.truncate(0);
  const std::vector<token> tokens = random_tokens(30, 101);
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 3, 20}), reference::llama(file, tokens)) <= 2e-5);
}

inline void split_experts_match_the_reference(const options& where) {
  using enum format_id;
  for (const mixture::sizes& given :
       {mixture::sizes{256, 768, 16, 8, q4_k, q6_k}, mixture::sizes{160, 96, 20, 3, q8_0, q8_0, true}}) {
    const checkpoint file = mixture::make_file(given);
    const rows by_token = mixture::expect(file, given);
    const std::vector<token> tokens = random_tokens(60, mixture::vocabulary);
    rows wanted;
    for (const token id : tokens) wanted.push_back(by_token[id]);
    CHECK(worst_nmse(run_in_chunks(file, split_into(where, {2, 1, 1}), tokens), wanted) <= 2e-3);
  }
}

/// Sequences share long and short steps, and are forked, truncated and fed embeddings.
inline void a_split_hybrid_serves_batches(const options& where) {
  const checkpoint file = synthetic_hybrid({.state_size = 16, .key_heads = 4, .value_heads = 12}).file;
  const std::vector<token> tokens = random_tokens(1200, 101);
  const auto exercise = [&](options wanted) {
    wanted.batch = wanted.context = 1300;
    wanted.sequences = 3;
    wanted.snapshots = 4;
    model loaded = load(file, wanted);
    rows seen;
    const auto keep = [&](int /*input*/, int /*index*/, std::span<const float> logits) {
      seen.emplace_back(logits.begin(), logits.end());
    };
    sequence first = loaded.start();
    sequence second = loaded.start();
    loaded.feed(std::array{input{&first, std::span(tokens).first(1025), 2}, input{&second, std::span(tokens).last(9)}},
                keep);
    sequence third = first.fork();
    third.truncate(1022);
    const std::vector<float> embedding = decoded_row(file.tensors.at("token_embd.weight"), 100);
    for (int step = 0; step < 4; ++step)
      loaded.feed(std::array{input{&first, std::span(tokens).subspan(step, 1)},
                             input{.target = &second, .embeddings = embedding},
                             input{&third, std::span(tokens).subspan(step, 2), 2}},
                  keep);
    CHECK(loaded.counts().steps == 5);
    CHECK((loaded.counts().graph_replays == 3) == (loaded.info().lowering == "kernels"));
    return seen;
  };
  const rows got = exercise(each_split(where));
  const rows wanted = exercise(where);
  REQUIRE(got.size() == wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(nmse(got[i], wanted[i]) <= 2e-5);
}

inline void a_split_model_samples_and_drafts(const options& where) {
  const auto answer = [](options wanted, draft from) {
    wanted.draft = from;
    model loaded = load(synthetic_nextn().file, wanted);
    return token_generator(loaded,
                           {.sampling = {.temperature = 1, .seed = 5}, .max_tokens = 30, .adapts_drafts = false})
        .complete(random_tokens(20, 4));
  };
  const options wanted = each_split(where);
  const generation plain = answer(where, draft::none);
  CHECK(answer(wanted, draft::none).tokens == plain.tokens);
  const generation drafted = answer(wanted, draft::mtp);
  CHECK(drafted.tokens == plain.tokens);
  CHECK(drafted.accepted_tokens > 0);
}

}  // namespace tgraph::testing
