#include <catch2/generators/catch_generators.hpp>

#include "cpu_options.hpp"
#include "support/cases/sampling.hpp"
#include "support/cases/speculation.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// How many drafts a greedy answer should have had accepted, with the head run afresh for each step.
int accepted_in(model& trunk, const std::vector<token>& prompt, const std::vector<token>& answer) {
  const int size = trunk.info().hidden_size;
  const std::vector<token> text = prompt + answer;
  const std::vector<float> states = all_results(trunk, text, {}, text.size()).delayed(size);
  int accepted = 0;
  for (std::size_t known = prompt.size() + 1; known < text.size(); ++known) {
    std::vector<float> fed(states.begin(), states.begin() + known * size);
    for (int left = 3; left > 0 && known + 1 < text.size(); --left, ++known, ++accepted) {
      const all_results head(*trunk.drafter(), std::span(text).first(known), fed, known);
      const auto last = head.logits.end() - trunk.info().vocabulary;
      if (std::max_element(last, head.logits.end()) - last != text[known]) break;
      fed.insert(fed.end(), head.hidden.end() - size, head.hidden.end());
    }
  }
  return accepted;
}

}  // namespace

TEST_CASE("sampling in a model picks what the sampler would") { sampling_matches_picking(on_cpu); }
TEST_CASE("a token generator gives what a plain loop gives") { generating_matches_a_plain_loop(on_cpu); }
TEST_CASE("sampling from logits without a number is an error") { logits_without_a_number_are_an_error(on_cpu); }
TEST_CASE("the nextn head conforms") { nextn_conforms(on_cpu, GENERATE("qwen35", "qwen35moe")); }
TEST_CASE("the head borrows the trunk's matrices, and may outlive it") { the_head_borrows_the_trunks_matrices(on_cpu); }

TEST_CASE("greedy drafts change nothing") { greedy_drafts_change_nothing(on_cpu, GENERATE(draft::mtp, draft::lookup)); }

TEST_CASE("sampled drafts keep the distribution") {
  sampled_drafts_keep_the_distribution(on_cpu, GENERATE(draft::mtp, draft::lookup));
}

TEST_CASE("the head follows its trunk through long prompts, new turns and edits") {
  options wanted = on_cpu;
  wanted.batch = GENERATE(5, 512);
  model loaded = load_drafting(wanted, draft::mtp);
  token_generator generator(loaded, {.max_tokens = 20, .adapts_drafts = false});
  std::vector<token> text;
  int total = 0;
  for (const int withdrawn : {0, 0, 2, 3, 30, 1000, 0}) {
    text.resize(std::max<int>(0, std::ssize(text) - withdrawn));
    text = text + random_tokens(12, 4, total + text.size());
    const generation answer = generator.complete(text);
    CHECK(answer.accepted_tokens == accepted_in(loaded, text, answer.tokens));
    text = text + answer.tokens;
    total += answer.accepted_tokens;
  }
  CHECK(total > 5);
}

TEST_CASE("an answer with drafts ends where one without does, and the next turn reuses its cache") {
  model plain = load_drafting(on_cpu, draft::none, 60);
  model drafting = load_drafting(on_cpu, GENERATE(draft::mtp, draft::lookup), 60);
  const stop_reason reason = GENERATE(stop_reason::stop_token, stop_reason::token_limit, stop_reason::cancelled);
  int accepted = 0;
  for (int limit = 1; limit <= 16; ++limit) {
    generation_options wanted{.sampling = {.temperature = 1, .seed = static_cast<std::uint64_t>(limit)},
                              .adapts_drafts = false};
    std::vector<token> prompt = random_tokens(20, 4, limit);
    int calls = 0;
    token_callback on_token;
    if (reason == stop_reason::stop_token) wanted.stop_tokens = {limit % 4};
    if (reason == stop_reason::token_limit) wanted.max_tokens = limit;
    if (reason == stop_reason::cancelled) on_token = [&](token /*id*/) { return ++calls % limit != 0; };

    token_generator without(plain, wanted);
    token_generator with(drafting, wanted);
    for (int cached = 0; prompt.size() <= 60;) {
      const generation expected = without.complete(prompt, on_token);
      calls = 0;
      const generation got = with.complete(prompt, on_token);
      calls = 0;
      CHECK(got.tokens == expected.tokens);
      CHECK(got.reason == expected.reason);
      CHECK((got.reason == reason || prompt.size() + got.tokens.size() == 60));
      CHECK(got.cached_tokens >= cached);
      prompt = prompt + got.tokens;
      cached = static_cast<int>(prompt.size()) - 1;
      prompt.push_back(1);
      accepted += got.accepted_tokens;
    }
  }
  CHECK(accepted > 5);
}

TEST_CASE("a user's sampler sees only the tokens of the answer") {
  model loaded = load_drafting(on_cpu, GENERATE(draft::mtp, draft::lookup));
  std::vector<token> chosen;
  const auto choose = [&](std::span<const candidate> kept) { return chosen.emplace_back(kept[chosen.size() % 2].id); };
  token_generator generator(loaded, {.sampling = {.top_k = 2, .choose = choose}, .adapts_drafts = false});
  const generation answer = generator.complete(random_tokens(30, 4), [&](token /*id*/) { return chosen.size() < 50; });
  CHECK(answer.tokens == chosen);
  check_some_drafts_accepted(answer.accepted_tokens, answer.drafted_tokens);
}

TEST_CASE("a generator works again after its callback throws") {
  model loaded = load_drafting(on_cpu, GENERATE(draft::mtp, draft::lookup));
  const std::vector<token> prompt = random_tokens(30, 4);
  token_generator generator(loaded, {.max_tokens = 20, .adapts_drafts = false});
  const generation wanted = generator.complete(prompt);
  int calls = 0;
  check_error([&] { generator.complete(prompt, [&](token /*id*/) { return require(++calls < 9, "left"), true; }); },
              {"left"});
  const generation again = generator.complete(prompt);
  CHECK(again.tokens == wanted.tokens);
  check_some_drafts_accepted(again.accepted_tokens, again.drafted_tokens);
}

TEST_CASE("what drafts and hidden states cannot do is refused by name") {
  const options with_head{.device = device::cpu, .draft = draft::mtp};
  const checkpoint llama = synthetic_llama().file;
  check_error([&] { load(llama, with_head); }, {"\"llama\" has no multi-token-prediction head"});
  check_error([&] { load(llama, {.device = device::cpu, .hidden = true}); }, {"\"llama\" gives no hidden states"});
  check_error([&] { load(llama, {.snapshots = 1, .draft = draft::lookup}); }, {"snapshots", "at least 2"});

  synthetic made = synthetic_nextn();
  model trunk = load(made.file, with_head);
  check_error([&] { trunk.drafter()->start().feed(1); }, {"fed vector of 128"});
  check_error([&] { trunk.set_drafter(*trunk.drafter()); }, {"already has"});
  sequence text = trunk.start();
  const std::vector<token> tokens{1, 2};
  std::vector<float> room(3 * 128);
  const input too_much_room{.target = &text, .tokens = tokens, .hidden = room};
  check_error([&] { trunk.feed({&too_much_room, 1}, {}); }, {"384 values", "2 tokens"});
  const input without_sampler{&text, tokens};
  check_error([&] { trunk.sample({&without_sampler, 1}, {}); }, {"needs a sampler"});

  made.file.tensors.erase("blk.2.nextn.hnorm.weight");
  check_error([&] { load(made.file, with_head); }, {"nextn.hnorm.weight", "missing"});
  made.set("block_count", 2);
  made.set("nextn_predict_layers", 0);
  check_error([&] { load(made.file, with_head); }, {"synthetic", "no multi-token-prediction head"});
}

TEST_CASE("requests draft with the head in the same steps, also when they are set aside") {
  options wanted = on_cpu;
  wanted.draft = draft::mtp;
  wanted.context = 192;
  wanted.sequences = 4;
  wanted.cache_tokens = GENERATE(0, 6 * 64);
  model drafting = load(synthetic_nextn().file, wanted);
  model plain = load_drafting(on_cpu, draft::none);
  token_engine engine(drafting);
  const auto prompt_of = [](request_id id) { return random_tokens(70, 4) + random_tokens(5, 4, 2 + id); };
  for (request_id id = 0; id < 6; ++id) engine.submit({prompt_of(id), {.max_tokens = 70, .adapts_drafts = false}});
  while (engine.wait())
    for (const event& next : engine.poll()) {
      if (!next.answer) continue;
      CHECK(next.answer->tokens == token_generator(plain, {.max_tokens = 70}).complete(prompt_of(next.request)).tokens);
      check_some_drafts_accepted(next.answer->accepted_tokens, next.answer->drafted_tokens);
    }
  CHECK(drafting.counts().steps < 3 * 70);
}
