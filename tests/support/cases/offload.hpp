#pragma once

#include <tgraph/models/stock.hpp>
#include <tgraph/plan/gpu_budget.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/error_kinds.hpp"
#include "support/logits.hpp"
#include "support/reference.hpp"
#include "support/synthetic_hybrid.hpp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_nextn.hpp"

// Models whose first layers run on the CPU. `where` names the device of the others.
namespace tgraph::testing {

inline options with_gpu_layers(options where, int count) {
  where.gpu_layers = count;
  return where;
}

inline void divided_llama_matches_the_reference(const catalog& known, options where) {
  const checkpoint file = synthetic_llama({.layers = 4, .has_biases = true}).file;
  const std::vector<token> tokens = random_tokens(700, 101);
  const rows wanted = reference::llama(file, tokens);
  where.context = where.batch = 700;
  for (const int count : {1, 3, 4, 99}) {
    CAPTURE(count);
    model loaded = load(known, file, with_gpu_layers(where, count));
    CHECK(loaded.info().cpu_layers == std::max(4 - count, 0));
    sequence text = loaded.start();
    CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 4, 30, 1, 600}), wanted) <= 2e-5);
    text.truncate(10);
    CHECK(text.profile().stages.at(2).repeats == std::min(count, 4));
  }
  where.split = {1, 1};
  check_failure([&] { load(known, file, with_gpu_layers(where, 3)); }, error_kind::bad_argument, {"split by layers"});
  where.split_mode = split_mode::layer;
  model shared = load(known, file, with_gpu_layers(where, 3));
  CHECK(shared.plan().ranks.size() == 3);
  sequence text = shared.start();
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 4, 600, 1}), wanted) <= 2e-5);
}

inline void a_budget_takes_all_the_layers_that_fit(const catalog& known, options where) {
  const checkpoint file = synthetic_llama({.layers = 5}).file;
  where.context = where.batch = 64;
  for (int count = 1; count <= 5; ++count) {
    CAPTURE(count);
    options wanted = where;
    wanted.gpu_memory = detail::cuda_own_bytes + describe(known, file, with_gpu_layers(where, count)).memory.total();
    CHECK(load(known, file, wanted).info().cpu_layers == 5 - count);
    --wanted.gpu_memory;
    if (count > 1) {
      CHECK(describe(known, file, wanted).model.cpu_layers > 5 - count);
      continue;
    }
    check_failure([&] { load(known, file, wanted); }, error_kind::out_of_memory, {"too little memory", "budget"});
    const model_info left = load(known, file, {.context = 64, .gpu_memory = wanted.gpu_memory}).info();
    CHECK(left.device == "cpu");
    CHECK(left.fallbacks.back().starts_with("the model runs on the CPU: the weights need"));
  }
}

inline void a_divided_model_saves_and_drafts(const catalog& known, const options& where) {
  const checkpoint file = synthetic_hybrid().file;
  const std::vector<token> tokens = random_tokens(90, 101);
  const auto go_on = [&](sequence text) { return feed_in_chunks(text, std::span(tokens).subspan(70), {1, 3, 16}); };
  sequence first = load(known, file, with_gpu_layers(where, 1)).start();
  first.feed(std::span(tokens).first(70));
  const observed restored = go_on(load(known, file, where).restore(first.save()));
  for (const auto& [index, logits] : go_on(std::move(first))) CHECK(nmse(logits, restored.at(index)) <= 2e-5);

  const auto answer = [&](options wanted, draft from) {
    wanted.draft = from;
    model loaded = load(known, synthetic_nextn().file, wanted);
    CHECK((loaded.info().cpu_layers > 0) == (from == draft::mtp));
    return token_generator(loaded, {.sampling = {.temperature = 0}, .max_tokens = 30, .adapts_drafts = false})
        .complete(random_tokens(20, 4));
  };
  const generation drafted = answer(with_gpu_layers(where, 1), draft::mtp);
  CHECK(drafted.tokens == answer(where, draft::none).tokens);
  CHECK(drafted.accepted_tokens > 0);
}

}  // namespace tgraph::testing
