#pragma once

#include <catch2/catch_test_macros.hpp>
#include <span>
#include <vector>

#include "support/cases/llama.hpp"

// Several sequences in a step, forks, embeddings and the Q8_0 cache, on a llama against the reference.
namespace tgraph::testing {
namespace sequences {

/// Sequences with their own random tokens, which advance together.
class crowd {
 public:
  crowd(loader load, const llama_shape& shape, int count, int length, int batch)
      : file_(synthetic_llama(shape).file), model_(load(file_, sized(length, batch, count))) {
    for (int i = 0; i < count; ++i) {
      tokens_.push_back(random_tokens(length, shape.vocabulary, i + 1));
      wanted_.push_back(reference::llama(file_, tokens_.back()));
      texts_.push_back(model_.start());
    }
  }

  /// Feeds each sequence its count of tokens, and gives the worst error.
  double advance(const std::vector<int>& counts) {
    std::vector<input> inputs;
    std::vector<std::size_t> owners;
    int expected = 0;
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      inputs.push_back(
          {&texts_[i], std::span(tokens_[i]).subspan(texts_[i].size(), counts[i]), std::min(counts[i], 2)});
      owners.push_back(i);
      expected += inputs.back().outputs;
    }
    double worst = 0;
    model_.feed(inputs, [&](int which, int index, std::span<const float> got) {
      worst = std::max(worst, nmse({got.begin(), got.end()}, wanted_[owners[which]].at(index)));
      --expected;
    });
    return expected == 0 ? worst : infinitely_wrong;
  }

  void restart(int which) { texts_[which].truncate(0); }
  std::int64_t steps() const { return model_.counts().steps; }

 private:
  checkpoint file_;
  model model_;
  std::vector<std::vector<token>> tokens_;
  std::vector<rows> wanted_;
  std::vector<sequence> texts_;
};

inline void check_shared_steps(loader load, const tolerances& limits) {
  crowd few(load, llamas::with_heads(64, 2, 3), 4, 420, 256);
  for (const std::vector<int>& counts : std::vector<std::vector<int>>{{3, 70, 1, 0},
                                                                      {1, 1, 1, 0},
                                                                      {1, 1, 1, 300},
                                                                      {2, 0, 3, 1},
                                                                      {1, 1, 1, 1},
                                                                      {1, 1, 1, 1},
                                                                      {1, 1, 1, 1},
                                                                      {290, 9, 65, 1},
                                                                      {1, 0, 0, 1},
                                                                      {0, 0, 0, 12}})
    CHECK(few.advance(counts) <= limits.float_model);
  few.restart(1);
  CHECK(few.advance({1, 1, 1, 1}) <= limits.float_model);

  crowd many(load, llamas::in_every_format(), 70, 12, 128);
  for (const int count : {70, 2, 8, 9, 16, 17, 64}) {
    INFO(count << " sequences");
    const std::int64_t before = many.steps();
    CHECK(many.advance(std::vector(count, 1)) <= limits.quantised_model);
    CHECK(many.steps() - before == 1);
  }
}

inline void check_forks(loader load, const tolerances& limits) {
  const llama_shape shape = llamas::with_heads(64, 2, 2);
  const checkpoint file = synthetic_llama(shape).file;
  const std::vector<token> tokens = random_tokens(200, shape.vocabulary);
  std::vector<token> others = random_tokens(200, shape.vocabulary, 2);
  std::copy_n(tokens.begin(), 120, others.begin());

  model loaded = load(file, sized(200, 64, 2));
  sequence first = loaded.start();
  first.feed(std::span(tokens).first(150));
  const std::int64_t steps = loaded.counts().steps;
  sequence second = first.fork();
  second.truncate(120);
  CHECK(worst_nmse(feed_in_chunks(second, std::span(others).subspan(120), {1, 30}), reference::llama(file, others)) <=
        limits.float_model);
  CHECK(loaded.counts().steps - steps == 6);
  CHECK(worst_nmse(feed_in_chunks(first, std::span(tokens).subspan(150), {1, 30}), reference::llama(file, tokens)) <=
        limits.float_model);
}

inline void check_embeddings(loader load, const tolerances& limits) {
  const llama_shape shape = llamas::with_heads(64, 2, 2);
  const checkpoint file = synthetic_llama(shape).file;
  const std::vector<token> tokens = random_tokens(330, shape.vocabulary);
  const rows wanted = reference::llama(file, tokens);
  model loaded = load(file, sized(330));
  sequence text = loaded.start();
  for (const int count : {1, 300, 5}) {
    std::vector<float> embeddings;
    for (const token id : std::span(tokens).subspan(text.size(), count))
      for (const float value : decoded_row(file.tensors.at("token_embd.weight"), id)) embeddings.push_back(value);
    observed seen;
    const input given{.target = &text, .outputs = count, .embeddings = embeddings};
    loaded.feed(given, [&](int /*input*/, int index, std::span<const float> got) {
      seen[index].assign(got.begin(), got.end());
    });
    CHECK(std::ssize(seen) == count);
    CHECK(worst_nmse(seen, wanted) <= limits.float_model);
    CHECK(worst_nmse(feed_in_chunks(text, std::span(tokens).subspan(text.size(), 3), {1, 2}), wanted) <=
          limits.float_model);
  }
}

inline void check_cache_error(loader load, const checkpoint& file, cache_type type, double limit) {
  const std::vector<token> tokens = random_tokens(330, 101);
  options wanted = sized(330);
  wanted.cache_type = type;
  sequence text = load(file, wanted).start();
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 5, 290, 1, 1, 20}), reference::llama(file, tokens)) <= limit);
}

/// Eight bits leave each key and value a squared error of about 2e-5, or of 7e-4 as a float, and four of 7e-3.
inline void check_small_cache(loader load) {
  for (const int head_size : {8, 64, 80, 96, 128, 256}) {
    INFO("heads of " << head_size);
    const checkpoint file = synthetic_llama(llamas::with_heads(head_size, 2, 2)).file;
    check_cache_error(load, file, cache_type::q8_0, 3e-4);
    check_cache_error(load, file, cache_type::q4_0, 5e-2);
    check_cache_error(load, file, cache_type::fp8, 5e-3);
  }
  const auto bytes_with = [&](cache_type type) {
    options wanted = sized(64);
    wanted.cache_type = type;
    return load(synthetic_llama({.head_size = 32}).file, wanted).plan().memory.cache;
  };
  CHECK(32 * bytes_with(cache_type::q8_0) == 17 * bytes_with(cache_type::f16));
  CHECK(bytes_with(cache_type::fp8) == bytes_with(cache_type::q8_0));
  CHECK(32 * bytes_with(cache_type::q4_0) == 9 * bytes_with(cache_type::f16));

  // Qwen2.5 has such biases in its slow rope pairs. Without the rotation, the error is 1e-2.
  synthetic biased = synthetic_llama({.head_size = 128});
  biased.set("rope.freq_base", 1e6);
  std::vector<float> bias(256);
  bias[126] = bias[255] = 175;
  for (const char* name : {"blk.0.attn_k.bias", "blk.1.attn_k.bias"}) biased.add_floats(name, 256, bias);
  check_cache_error(load, biased.file, cache_type::q8_0, 3e-4);
}

}  // namespace sequences

template <back_end BackEnd> void sequences_share_steps() {
  sequences::check_shared_steps(load_fused<BackEnd, models::llama>, BackEnd::limits);
}
template <back_end BackEnd> void forks_go_their_own_way() {
  sequences::check_forks(load_fused<BackEnd, models::llama>, BackEnd::limits);
}
template <back_end BackEnd> void embeddings_stand_for_tokens() {
  sequences::check_embeddings(load_fused<BackEnd, models::llama>, BackEnd::limits);
}
template <back_end BackEnd> void small_cache_stays_close() {
  sequences::check_small_cache(load_fused<BackEnd, models::llama>);
}

}  // namespace tgraph::testing
