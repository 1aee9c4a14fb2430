#pragma once

#include <tgraph/models/llama.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <span>
#include <vector>

#include "support/back_end.hpp"
#include "support/reference.hpp"
#include "support/synthetic_llama.hpp"

// A whole llama against the reference, at awkward shapes and however it is fed.
namespace tgraph::testing {
namespace llamas {

inline llama_shape with_heads(int head_size, int key_heads, int group) {
  llama_shape shape;
  shape.head_size = head_size;
  shape.key_heads = key_heads;
  shape.group = group;
  return shape;
}

inline llama_shape in_every_format() {
  llama_shape shape = with_heads(64, 1, 4);
  shape.width = 256;
  shape.feed_forward = 512;
  shape.formats.assign(supported_formats.begin(), supported_formats.end());
  return shape;
}

inline std::vector<llama_shape> awkward_shapes() {
  std::vector<llama_shape> shapes = {with_heads(64, 2, 4),  with_heads(80, 3, 1),  with_heads(96, 1, 3),
                                     with_heads(128, 1, 8), with_heads(256, 2, 1), with_heads(8, 3, 12),
                                     with_heads(64, 1, 12), with_heads(80, 2, 3),  in_every_format()};
  shapes[0].formats = {format_id::f16};
  shapes[1].is_tied = true;
  shapes[1].rotated = 32;
  shapes[2].has_biases = true;
  shapes[5].width = 37;
  shapes[5].feed_forward = 51;
  shapes[5].layers = 5;
  shapes[7].width = 96;
  shapes[7].is_tied = true;
  shapes[7].formats = {format_id::q8_0, format_id::q4_0, format_id::q5_1};
  return shapes;
}

inline double limit_for(const llama_shape& shape, const tolerances& limits) {
  const auto is_coarse = [](format_id format) { return is_quantised(format) || format == format_id::bf16; };
  return std::any_of(shape.formats.begin(), shape.formats.end(), is_coarse) ? limits.quantised_model
                                                                            : limits.float_model;
}

inline void check_shapes(loader load, const tolerances& limits) {
  for (const llama_shape& shape : awkward_shapes()) {
    INFO(shape.key_heads << " key heads of " << shape.head_size << " in groups of " << shape.group);
    const checkpoint file = synthetic_llama(shape).file;
    const std::vector<token> tokens = random_tokens(83, shape.vocabulary);
    const rows wanted = reference::llama(file, tokens);
    const double limit = limit_for(shape, limits);

    model loaded = load(file, sized(83));
    const auto in_chunks = [&](const std::vector<std::size_t>& sizes) {
      sequence text = loaded.start();
      return worst_nmse(feed_in_chunks(text, tokens, sizes), wanted);
    };
    CHECK(in_chunks({83}) <= limit);
    CHECK(in_chunks({1}) <= limit);
    CHECK(in_chunks({5, 1, 17, 2, 1, 1, 33}) <= limit);
    sequence text = loaded.start();
    CHECK(worst_nmse(feed_showing_all(text, tokens), wanted) <= limit);
  }
}

inline void check_depth(loader load, const tolerances& limits) {
  for (const llama_shape& shape : {with_heads(64, 1, 3), with_heads(8, 3, 1)}) {
    INFO("heads of " << shape.head_size);
    const checkpoint file = synthetic_llama(shape).file;
    const std::vector<token> tokens = random_tokens(1100, shape.vocabulary);
    const rows wanted = reference::llama(file, tokens);
    sequence text = load(file, sized(1100, 300)).start();
    CHECK(worst_nmse(feed_in_chunks(text, std::span(tokens).first(1010), {700, 1, 309}), wanted) <= limits.float_model);
    CHECK(worst_nmse(feed_in_chunks(text, std::span(tokens).subspan(1010, 20), {1}), wanted) <= limits.float_model);
    CHECK(worst_nmse(feed_showing_all(text, std::span(tokens).subspan(1030)), wanted) <= limits.float_model);
  }
}

inline void check_truncation(loader load, const tolerances& limits) {
  const llama_shape shape = with_heads(64, 2, 2);
  const checkpoint file = synthetic_llama(shape).file;
  std::vector<token> tokens = random_tokens(150, shape.vocabulary);
  sequence text = load(file, sized(150)).start();
  text.feed(tokens);
  for (const int kept : {149, 129, 128, 63, 17, 0}) {
    INFO("keeping " << kept);
    const std::vector<token> others = random_tokens(150 - kept, shape.vocabulary, kept + 2);
    std::copy(others.begin(), others.end(), tokens.begin() + kept);
    text.truncate(kept);
    CHECK(worst_nmse(feed_in_chunks(text, others, {1, 1, 9, 40}), reference::llama(file, tokens)) <=
          limits.float_model);
  }
}

inline void check_interleaving(loader load, const tolerances& limits) {
  const llama_shape shape = with_heads(64, 2, 2);
  const checkpoint file = synthetic_llama(shape).file;
  model loaded = load(file, sized(200, 48, 2));
  sequence texts[] = {loaded.start(), loaded.start()};
  const std::vector<token> tokens[] = {random_tokens(200, shape.vocabulary, 1),
                                       random_tokens(200, shape.vocabulary, 2)};
  const rows wanted[] = {reference::llama(file, tokens[0]), reference::llama(file, tokens[1])};
  const auto advance = [&](int which, std::size_t count) {
    INFO("sequence " << which << " from " << texts[which].size());
    const auto next = std::span(tokens[which]).subspan(texts[which].size(), count);
    CHECK(worst_nmse(feed_in_chunks(texts[which], next, {count}), wanted[which]) <= limits.float_model);
  };
  for (const std::size_t count : {1, 1, 60, 1, 1, 1, 70, 1}) {
    advance(0, count);
    advance(1, count);
  }
  texts[0].truncate(10);  // The other takes over its pages.
  advance(1, 63);
  advance(1, 1);
  advance(0, 189);
  advance(0, 1);
}

inline void check_repeatability(loader load) {
  const llama_shape shape = in_every_format();
  const checkpoint file = synthetic_llama(shape).file;
  const std::vector<token> tokens = random_tokens(330, shape.vocabulary);
  const auto run = [&](model& loaded) {
    sequence text = loaded.start();
    return feed_in_chunks(text, tokens, {1, 1, 1, 7, 300, 1, 1, 1, 1, 1, 1});
  };
  model loaded = load(file, sized(330));
  const observed first = run(loaded);
  CHECK((run(loaded) == first));
  CHECK((run(loaded) == first));
  loaded = load(file, sized(330));
  CHECK((run(loaded) == first));
}

}  // namespace llamas

template <back_end BackEnd> void llama_matches_at_awkward_shapes() {
  llamas::check_shapes(load_fused<BackEnd, models::llama>, BackEnd::limits);
}

template <back_end BackEnd> void llama_matches_at_depth() {
  llamas::check_depth(load_fused<BackEnd, models::llama>, BackEnd::limits);
}

template <back_end BackEnd> void llama_matches_after_truncation() {
  llamas::check_truncation(load_fused<BackEnd, models::llama>, BackEnd::limits);
}

template <back_end BackEnd> void interleaved_sequences_stay_apart() {
  llamas::check_interleaving(load_fused<BackEnd, models::llama>, BackEnd::limits);
}

template <back_end BackEnd> void same_calls_give_same_bits() {
  llamas::check_repeatability(load_fused<BackEnd, models::llama>);
}

}  // namespace tgraph::testing
