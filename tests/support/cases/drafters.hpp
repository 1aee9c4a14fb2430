#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_engine.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <optional>

#include "support/block_drafts.hpp"
#include "support/cases/speculation.hpp"
#include "support/synthetic_drafters.hpp"

// Each kind of model that drafts. Answers have only three tokens to choose from, so drafts are often right by chance.
namespace tgraph::testing {

inline constexpr int draft_choices = 3;

struct drafting_pair {
  const char* name;
  checkpoint trunk;
  std::optional<checkpoint> drafter{};  ///< Without one, the trunk has a head.

  model load_with(options wanted) const {
    wanted.context = 256;
    drafter ? static_cast<void>(wanted.draft_model = &*drafter) : static_cast<void>(wanted.draft = draft::mtp);
    return load(trunk, wanted);
  }
};

inline std::vector<drafting_pair> block_pairs() {
  return {{"DFlash", synthetic_llama().file, families::dflash(6)},
          {"DFlash for a hybrid", synthetic_hybrid().file, families::dflash(16)},
          {"DeepSeek-4's drafter", families::deepseek4(64, 64), families::deepseek4_drafter()}};
}

inline std::vector<drafting_pair> all_pairs() {
  std::vector<drafting_pair> pairs = block_pairs();
  pairs.insert(pairs.end(), {{"a smaller model", synthetic_hybrid().file, synthetic_llama().file},
                             {"a model with states", synthetic_llama().file, synthetic_hybrid().file},
                             {"GLM's head", families::with_head(families::glm4moe(), 1)},
                             {"DeepSeek-3's head", families::with_head(families::deepseek2(2, 32), 1)},
                             {"DeepSeek-4's head", families::with_head(families::deepseek4(64, 64), 0)},
                             {"Qwen4exp's head", families::with_head(families::qwen4exp(32, 64), 1)}});
  return pairs;
}

/// Three requests share a prefix and the steps. No token may be less likely than another by more than `margin`.
inline void each_drafter_leaves_greedy_text(options where, float margin) {
  where.sequences = 3;
  for (const drafting_pair& pair : all_pairs()) {
    INFO(pair.name);
    model plain = load(pair.trunk, {.device = where.device, .context = 256, .threads = 1});
    model loaded = pair.load_with(where);
    token_engine engine(loaded);
    const auto prompt_of = [](request_id id) {
      return random_tokens(66, 101) + random_tokens(3 + 20 * id, 101, 2 + id);
    };
    for (request_id id = 0; id < 4; ++id)
      engine.submit(
          {prompt_of(id), {.sampling = {.vocabulary = draft_choices}, .max_tokens = 30, .adapts_drafts = id == 1}});
    int accepted = 0;
    int drafted = 0;
    while (engine.wait())
      for (const event& next : engine.poll()) {
        if (!next.answer) continue;
        REQUIRE(next.answer->tokens.size() == 30);
        sequence reference = plain.start();
        std::span<const float> logits = reference.feed(prompt_of(next.request));
        for (const token id : next.answer->tokens) {
          CHECK(logits[id] >= std::ranges::max(logits.first(draft_choices)) - margin);
          logits = reference.feed(id);
        }
        accepted += next.answer->accepted_tokens;
        drafted += next.answer->drafted_tokens;
      }
    check_some_drafts_accepted(accepted, drafted);
  }
}

/// Wrong taps or a wrong cache would only make the drafts worse, so they are counted.
inline void block_drafters_follow_their_trunks(options where) {
  where.batch = GENERATE(20, 512);
  const auto allow_one = [varied = random_tokens(256, draft_choices)](std::span<const token> text,
                                                                      std::span<std::uint32_t> allowed) {
    std::ranges::fill(allowed, 0);
    allowed[0] = 1U << varied[text.size()];
  };
  for (const drafting_pair& pair : block_pairs()) {
    INFO(pair.name);
    model afresh = pair.load_with(where);
    model loaded = pair.load_with(where);
    token_generator generator(
        loaded,
        {.sampling = {.vocabulary = draft_choices, .mask = allow_one}, .max_tokens = 16, .adapts_drafts = false});
    std::vector<token> text;
    int total = 0;
    for (const int withdrawn : {0, 0, 3, 30}) {
      text.resize(text.size() - withdrawn);
      text = text + random_tokens(27, 101, 1 + text.size());
      const generation answer = generator.complete(text);
      std::size_t known = text.size() + 1;
      text = text + answer.tokens;
      int accepted = 0;
      for (; known < text.size(); ++known)
        for (const std::vector<float>& logits : block_drafts(afresh, std::span(text).first(known), draft_choices)) {
          if (known + 1 >= text.size() || likeliest(std::span(logits).first(draft_choices)) != text[known]) break;
          ++known, ++accepted;
        }
      CHECK(answer.accepted_tokens == accepted);
      total += accepted;
    }
    CHECK(total > 0);
  }
}

inline void a_model_agrees_with_its_own_drafts(const options& where) {
  const checkpoint file = GENERATE(synthetic_hybrid().file, families::gemma4(64));
  model loaded = drafting_pair{"itself", file, file}.load_with(where);
  token_generator generator(loaded,
                            {.sampling = {.temperature = 1, .top_k = 5}, .max_tokens = 41, .adapts_drafts = false});
  for (const int length : {70, 90, 20}) {
    const generation answer = generator.complete(random_tokens(length, 101));
    CHECK(answer.accepted_tokens >= (where.device == device::cpu ? 30 : 27));
  }
}

}  // namespace tgraph::testing
