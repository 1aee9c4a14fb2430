#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "support/error_kinds.hpp"
#include "support/random.hpp"
#include "support/served_models.hpp"

// What requests promise on any back end. `tolerance` is for a logit.
namespace tgraph::testing {

inline std::vector<token> served_tokens(int count, int seed) { return random_tokens(count, served_vocabulary, seed); }

inline void many_requests_share_steps(const served_loader& load, cache_kind kind, double tolerance) {
  constexpr int count = 300;
  model loaded = load(kind, {.context = 64, .batch = 512, .sequences = count});
  lone_runner alone(load(kind, {}), tolerance);
  token_engine engine(loaded);
  std::vector<request> asked;
  for (int i = 0; i < count; ++i)
    engine.submit(asked.emplace_back(request{served_tokens(1 + i % 3, i), {.max_tokens = 8}}));
  for (const auto& [id, end] : finish_all(engine)) {
    REQUIRE(end.answer->tokens.size() == 8);
    if (id % 10 == 0) alone.check_answer(asked[id], *end.answer);
  }
  CHECK(loaded.counts().steps <= 10);
}

inline void a_shared_prompt_is_computed_and_stored_once(const served_loader& load, cache_kind kind, double tolerance) {
  constexpr int shared = 330;
  model loaded = load(kind, {.context = 400, .batch = 512, .sequences = 8, .cache_tokens = 24 * 64});
  lone_runner alone(load(kind, {}), tolerance);
  token_engine engine(loaded);
  std::vector<request> asked;
  for (token own = 0; own < 8; ++own)
    engine.submit(
        asked.emplace_back(request{served_tokens(shared, 1) + std::vector<token>(20, own), {.max_tokens = 20}}));
  for (const auto& [id, end] : finish_all(engine)) {
    CHECK(end.answer->cached_tokens == (id == 0 ? 0 : shared));
    alone.check_answer(asked[id], *end.answer);
  }
  CHECK(loaded.counts().steps <= 23);  // So all ran at once, though the pool holds four apart.
}

/// Like Qwen3.5's, the template keeps reasoning between tool calls, and drops it once the user speaks again.
inline void an_agent_computes_only_what_changed(const served_loader& load, cache_kind kind, double tolerance) {
  model loaded = load(kind, {.context = 2000, .batch = 32});
  lone_runner alone(load(kind, {.context = 2000}), tolerance);
  token_engine engine(loaded);
  const std::vector<token> think{1, 2};
  const auto answer = [&](const std::vector<token>& history, int after_user) {
    const request asked{history + think, {.max_tokens = 110}, {after_user, static_cast<int>(history.size())}};
    const request_id id = engine.submit(asked);
    generation got = *finish_all(engine).at(id).answer;
    alone.check_answer(asked, got);
    return got;
  };
  const std::vector<token> question = served_tokens(150, 1);
  std::vector<token> history = question;
  for (int call = 0; call < 5; ++call) {
    const generation got = answer(history, 150);
    CHECK(got.cached_tokens == (call == 0 ? 0 : std::ssize(history) - 31));
    history = history + think + got.tokens + served_tokens(30, call);
  }
  CHECK(answer(question + std::vector<token>(50, 9), 200).cached_tokens == 150);
}

inline void requests_that_are_set_aside_go_on(const served_loader& load, cache_kind kind, double tolerance) {
  model loaded = load(kind, {.context = 256, .batch = 64, .sequences = 4, .cache_tokens = 8 * 64});
  lone_runner alone(load(kind, {}), tolerance);
  token_engine engine(loaded);
  std::vector<request> asked;
  for (int i = 0; i < 4; ++i) engine.submit(asked.emplace_back(request{served_tokens(20, i), {.max_tokens = 200}}));
  for (const auto& [id, end] : finish_all(engine)) {
    REQUIRE(end.answer->tokens.size() == 200);
    alone.check_answer(asked[id], *end.answer);
  }
  CHECK((loaded.counts().steps > 220 && loaded.counts().steps < 400));  // All began together, and not all ended so.
}

/// The settings that change logits, against a sampler that is given those of a run alone.
inline void penalties_biases_and_masks_apply(const served_loader& load) {
  constexpr float banned = -std::numeric_limits<float>::infinity();
  const auto only_even = [](std::span<const token> /*text*/, std::span<std::uint32_t> allowed) {
    for (std::uint32_t& bits : allowed) bits &= 0x55555555;
  };
  const sampling_options kinds[] = {{.repetition_penalty = 3},
                                    {.presence_penalty = 2, .frequency_penalty = 0.5F},
                                    {.repetition_penalty = 3, .frequency_penalty = 1, .penalty_window = 5},
                                    {.logit_bias = {{3, 2.5F}, {4, banned}, {5, 1}}},
                                    {.temperature = 1, .top_k = 5, .seed = 1, .mask = only_even},
                                    {.temperature = 1, .seed = 2, .repetition_penalty = 2, .mask = only_even}};
  model loaded = load(cache_kind::dense, {.sequences = 2});
  for (const sampling_options& kind : kinds) {
    const std::vector<token> prompt = served_tokens(10, 1);
    sequence plain = loaded.start();
    sampler picker(kind);
    std::vector<token> wanted{picker.pick(plain.feed(prompt), prompt)};
    while (wanted.size() < 30) {
      const std::span<const float> logits = plain.feed(wanted.back());
      wanted.push_back(picker.pick(logits, plain.tokens()));
    }
    token_engine engine(loaded);
    engine.submit({prompt, {.sampling = kind, .max_tokens = 30, .logprobs = true, .shares_cache = false}});
    engine.submit({prompt, {.max_tokens = 30, .shares_cache = false}});
    const auto ends = finish_all(engine);
    CHECK(ends.at(0).answer->tokens == wanted);
    CHECK(ends.at(1).answer->tokens != wanted);
    const std::span<const float> raw = loaded.start().feed(prompt);
    double total = 0;
    for (const float logit : raw) total += std::exp(logit);
    CHECK(std::abs(ends.at(0).answer->logprobs[0].logprob - raw[wanted[0]] + std::log(total)) < 1e-4);
  }
}

/// The mask allows one token, by the text's length, so the text repeats itself and most drafts are right.
inline void a_mask_works_with_drafts(const served_loader& load) {
  const auto token_at = [](std::size_t index) { return static_cast<token>(index % 17 == 0 ? 9 : index % 3); };
  const auto allow_one = [&](std::span<const token> text, std::span<std::uint32_t> allowed) {
    std::ranges::fill(allowed, 0);
    allowed[0] = 1U << token_at(text.size());
  };
  model loaded = load(cache_kind::dense, {.draft = draft::lookup});
  token_engine engine(loaded);
  engine.submit({{5}, {.sampling = {.mask = allow_one}, .max_tokens = 50, .adapts_drafts = false}});
  const generation answer = *finish_all(engine).at(0).answer;
  for (std::size_t i = 0; i < 50; ++i) REQUIRE(answer.tokens.at(i) == token_at(i + 1));
  CHECK((answer.accepted_tokens > 10 && answer.accepted_tokens < answer.drafted_tokens));
}

inline void one_requests_failure_touches_no_other(const served_loader& load, double tolerance) {
  model loaded = load(cache_kind::dense, {.sequences = 5});
  token_engine engine(loaded);
  const request good{served_tokens(9, 1), {.max_tokens = 12}};
  std::vector<request> asked(5, good);
  asked[0].options.sampling.mask = [](auto /*text*/, std::span<std::uint32_t> allowed) {
    std::ranges::fill(allowed, 0);
  };
  asked[1].options.sampling.choose = [](std::span<const candidate> /*kept*/) { return 5000; };
  asked[2].options.sampling.logit_bias = {{5000, 1}};
  asked[3].on_event = [](const event& next) { return require(next.answer.has_value(), "the client left"), true; };
  for (const request& each : asked) engine.submit(each);
  const auto ends = finish_all(engine);
  const char* phrases[] = {"allow none", "token id 5000", "names token 5000", "the client left"};
  for (int id = 0; id < 4; ++id) {
    REQUIRE(ends.at(id).answer->reason == stop_reason::failed);
    check_error([&] { std::rethrow_exception(ends.at(id).failure); }, {phrases[id]});
  }
  REQUIRE(ends.at(4).answer->tokens.size() == 12);
  lone_runner(load(cache_kind::dense, {}), tolerance).check_answer(good, *ends.at(4).answer);
  check_no_page_leaks(loaded);
}

/// `to` may be another back end.
inline void a_saved_sequence_goes_on(const served_loader& from, const served_loader& to, cache_kind kind,
                                     cache_type type, double tolerance) {
  const std::vector<token> text = served_tokens(200, 1);
  sequence original = from(kind, {.context = 400, .batch = 16, .cache_type = type}).start();
  original.feed(text);
  const std::vector<std::uint8_t> saved = original.save();

  model other = to(kind, {.context = 210, .batch = 256, .sequences = 2, .cache_type = type, .snapshots = 3});
  other.start().feed(served_tokens(210, 2));
  lone_runner alone(to(kind, {.cache_type = type}), tolerance);
  sequence restored = other.restore(saved);
  CHECK((restored.save() == saved));
  const auto before = other.counts().steps;
  {
    token_engine engine(other);
    engine.submit({text + std::vector<token>{7}, {.max_tokens = 1}});
    CHECK(finish_all(engine).at(0).answer->cached_tokens == 200);
  }
  CHECK(other.counts().steps == before + 1);
  std::span<const float> logits = restored.feed(7);
  alone.check_logits(restored.tokens(), logits);
  restored.truncate(100);
  logits = restored.feed(8);
  alone.check_logits(restored.tokens(), logits);
}

}  // namespace tgraph::testing
