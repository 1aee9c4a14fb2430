#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/errors.hpp"
#include "support/synthetic_llama.hpp"

// Sampling inside a model against a sampler that is given the logits. `where` names the device and the lowering.
namespace tgraph::testing {

inline constexpr int sampled_vocabulary = 5003;

inline model load_for_sampling(options where) {
  where.context = 110;
  where.sequences = 6;
  return load(synthetic_llama({.vocabulary = sampled_vocabulary}).file, where);
}

inline std::vector<sampling_options> kinds_of_sampling() {
  const auto last = [](std::span<const candidate> kept) { return kept.back().id; };
  return {{},
          {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F, .seed = 1},
          {.temperature = 1, .seed = 2},
          {.temperature = 0.7F, .top_p = 0.6F, .seed = 3},
          {.temperature = 1, .top_k = 1000, .seed = 4},
          {.temperature = 1, .top_k = 5, .seed = 5, .vocabulary = 77},
          {.temperature = 1, .top_k = 5, .seed = 6, .on_host = true},
          {.top_k = 20, .top_p = 0.9F, .choose = last},
          {.min_p = 0.2F, .choose = last}};
}

inline void sampling_matches_picking(const options& where) {
  model loaded = load_for_sampling(where);
  const std::vector<sampling_options> kinds = kinds_of_sampling();
  struct step_shape {
    int sequences, tokens, outputs;
  };
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    // The third sequence shares the first one's sampler.
    std::vector<sampler> inside{sampler(kinds[kind]), sampler(kinds[(kind + 1) % kinds.size()])};
    std::vector<sampler> outside = inside;
    std::vector<sequence> texts;
    texts.reserve(6);
    for (int i = 0; i < 6; ++i) texts.push_back(loaded.start());
    for (const step_shape shape :
         {step_shape{1, 70, 70}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 4, 4}, {1, 4, 2}, {3, 1, 1}, {3, 20, 3}}) {
      const std::vector<token> tokens = random_tokens(shape.tokens, sampled_vocabulary, texts[0].size());
      std::vector<input> to_sample, to_feed;
      for (int i = 0; i < shape.sequences; ++i) {
        to_sample.push_back(
            {.target = &texts[i], .tokens = tokens, .outputs = shape.outputs, .sampler = &inside[i % 2]});
        to_feed.push_back({&texts[3 + i], tokens, shape.outputs});
      }
      std::vector<token> got, wanted;
      loaded.sample(to_sample, [&](int /*input*/, int /*index*/, token id) { return got.push_back(id), true; });
      loaded.feed(to_feed, [&](int which, int /*index*/, std::span<const float> logits) {
        wanted.push_back(outside[which % 2].pick(logits));
      });
      CAPTURE(kind, shape.sequences, shape.tokens);
      CHECK(std::ssize(got) == shape.sequences * shape.outputs);
      CHECK(got == wanted);
    }
  }
}

inline void generating_matches_a_plain_loop(const options& where) {
  const std::vector<token> prompt = random_tokens(20, sampled_vocabulary);
  for (const sampling_options& kind : kinds_of_sampling()) {
    model loaded = load_for_sampling(where);
    sampler picker(kind);
    sequence text = loaded.start();
    std::vector<token> wanted{picker.pick(text.feed(prompt))};
    while (wanted.size() < 90) wanted.push_back(picker.pick(text.feed(wanted.back())));
    text.truncate(0);  // A prompt that is reused is cut into other steps, and so is rounded otherwise.

    const generation whole = token_generator(loaded, {.sampling = kind, .shares_cache = false}).complete(prompt);
    CHECK(whole.tokens == wanted);
    CHECK(whole.reason == stop_reason::context_full);

    // Going on after a stop takes the same random numbers, and the cache as it was left.
    token_generator interrupted(loaded, {.sampling = kind});
    int seen = 0;
    const generation first = interrupted.complete(prompt, [&](token /*id*/) { return ++seen < 7; });
    CHECK(first.tokens == std::vector(wanted.begin(), wanted.begin() + 7));
    std::vector<token> longer = prompt;
    longer.insert(longer.end(), first.tokens.begin(), first.tokens.end());
    const generation rest = interrupted.complete(longer);
    CHECK(rest.cached_tokens == 26);
    CHECK(rest.tokens == std::vector(wanted.begin() + 7, wanted.end()));
  }
}

inline void logits_without_a_number_are_an_error(const options& where) {
  // One damaged weight spoils all logits, one logit, or one input of a quantised product.
  for (const char* name : {"output_norm.weight", "output.weight", "blk.0.ffn_up.weight"}) {
    INFO(name);
    llama_shape shape;
    shape.formats = {format_id::q8_0};
    synthetic made = synthetic_llama(shape);
    const stored_tensor sound = made.file.tensors.at(name);
    std::vector<float> values(sound.columns() * sound.rows(), 0.01F);
    values[5] = NAN;
    made.add_floats(name, static_cast<int>(sound.columns()), values);
    sequence text = load(made.file, where).start();
    for (const sampling_options& kind : kinds_of_sampling()) {
      sampler picker(kind);
      check_error([&] { text.sample(1, picker); }, {"finite"});
      CHECK(text.size() == 0);
    }
  }
}

}  // namespace tgraph::testing
