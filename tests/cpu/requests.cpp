#include "support/cases/requests.hpp"

#include <tgraph/models/llama.hpp>
#include <tgraph/models/qwen35.hpp>
#include <tgraph/tgraph.hpp>

#include <atomic>
#include <catch2/generators/catch_generators.hpp>
#include <mutex>
#include <thread>

#include "support/cases/random_serving.hpp"
#include "support/heap.ipp"
#include "support/queueing_backend.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double tolerance = 2e-3;

model load_served(cache_kind kind, options wanted) {
  if (wanted.threads == 0) wanted.threads = 1;
  return kind == cache_kind::recurrent ? cpu::load<models::qwen35>(served_file(kind), wanted)
                                       : cpu::load<models::llama>(served_file(kind), wanted);
}

model load_queueing(cache_kind kind, const options& wanted) {
  return model(std::make_unique<queueing_backend>(load_served(kind, wanted)));
}

cache_kind each_kind() { return GENERATE(cache_kind::dense, cache_kind::windowed, cache_kind::recurrent); }
served_loader each_loader() { return GENERATE(false, true) ? served_loader(load_queueing) : load_served; }

}  // namespace

TEST_CASE("random requests at a small pool match runs alone, and no page leaks") {
  const cache_kind kind = each_kind();
  const model served = load_queueing(kind, random_serving::small_pool());
  CHECK(random_requests_match_runs_alone(served, load_served(kind, {}), tolerance, 1).failed > 0);
  CHECK(dynamic_cast<queueing_backend&>(detail::model_access::back_end(served)).pending_rows > 100);
}

TEST_CASE("with drafts, too, random serving matches runs alone") {
  const cache_kind kind = each_kind();
  random_requests_match_runs_alone(load_served(kind, random_serving::small_pool(draft::lookup)), load_served(kind, {}),
                                   tolerance, 2);
}

TEST_CASE("a request with room in the cache starts as soon, though the others' queued step begins a page") {
  const auto steps_to_start = [](int others_steps) {
    constexpr int others = 8;
    model loaded = load_queueing(cache_kind::dense, {.context = 128, .batch = 512, .sequences = others + 1});
    token_engine engine(loaded);
    for (int i = 0; i < others; ++i) engine.submit({served_tokens(58, i + 1), {.max_tokens = 60}});
    for (int i = 0; i < others_steps; ++i) engine.poll();
    const request_id late = engine.submit({served_tokens(100, others + 1), {.max_tokens = 4}});
    int steps = 1;
    while (std::ranges::count(engine.poll(), late, &event::request) == 0) ++steps;
    return steps;
  };
  const int usual = steps_to_start(3);
  for (int others_steps = 4; others_steps < 10; ++others_steps) CHECK(steps_to_start(others_steps) == usual);
}

TEST_CASE("threads submit and cancel requests while another polls") {
  const cache_kind kind = each_kind();
  options wanted = random_serving::small_pool();
  wanted.threads = 2;
  model loaded = load_queueing(kind, wanted);
  token_engine engine(loaded);
  constexpr std::size_t clients = 3;
  constexpr std::size_t each = 8;
  std::mutex mutex;
  std::map<request_id, request> asked;
  std::vector<std::jthread> threads;
  threads.reserve(clients);
  for (std::size_t client = 0; client < clients; ++client)
    threads.emplace_back([&, client] {
      for (int i = 0; std::cmp_less(i, each); ++i) {
        const request own{served_tokens(70, 1) + served_tokens(5 * i + 1, 10 * client + i), {.max_tokens = 10}};
        const request_id id = engine.submit(own);
        std::this_thread::yield();
        if (i % 4 == 0) engine.cancel(id);
        const std::scoped_lock lock(mutex);
        asked[id] = own;
      }
    });
  std::map<request_id, event> ends;
  while (ends.size() < clients * each && engine.wait(std::chrono::minutes(1))) ends.merge(finish_all(engine));
  threads.clear();
  REQUIRE(ends.size() == clients * each);
  lone_runner alone(load_served(kind, {}), tolerance);
  for (const auto& [id, end] : ends) {
    CHECK((end.answer->tokens.size() == 10 || end.answer->reason == stop_reason::cancelled));
    alone.check_answer(asked.at(id), *end.answer);
  }
  check_no_page_leaks(loaded);
}

TEST_CASE("many requests share steps") { many_requests_share_steps(each_loader(), each_kind(), tolerance); }
TEST_CASE("a shared prompt is computed and stored once") {
  a_shared_prompt_is_computed_and_stored_once(each_loader(), each_kind(), tolerance);
}
TEST_CASE("an agent computes only what changed") {
  an_agent_computes_only_what_changed(load_queueing, each_kind(), tolerance);
}
TEST_CASE("those that are set aside go on") {
  requests_that_are_set_aside_go_on(each_loader(), each_kind(), tolerance);
}
TEST_CASE("penalties, biases and masks apply") { penalties_biases_and_masks_apply(load_served); }
TEST_CASE("a mask works with drafts") { a_mask_works_with_drafts(load_served); }
TEST_CASE("one request's failure touches no other") { one_requests_failure_touches_no_other(each_loader(), tolerance); }
TEST_CASE("a saved sequence goes on") {
  const cache_type type = GENERATE(cache_type::f16, cache_type::q8_0, cache_type::q4_0, cache_type::fp8);
  a_saved_sequence_goes_on(load_served, load_served, each_kind(), type, type == cache_type::f16 ? tolerance : 0.05);
}

TEST_CASE("a long prompt is read in chunks, between the tokens of the others") {
  model loaded = load_served(cache_kind::dense, {.batch = 64, .sequences = 2});
  token_engine engine(loaded);
  engine.submit({served_tokens(3, 1), {.max_tokens = 100}});
  engine.poll();
  engine.submit({served_tokens(600, 2), {.max_tokens = 1}});
  int polls = 0;
  for (std::span<event> events; events.size() < 2; ++polls) REQUIRE((events = engine.poll()).front().request == 0);
  CHECK((polls >= 600 / 33 && polls <= 600 / 30));
}

TEST_CASE("forks share pages, and a full pool is an error that changes nothing") {
  model loaded = load_served(cache_kind::dense, {.context = 256, .sequences = 4, .cache_tokens = 6 * 64});
  sequence first = loaded.start();
  first.feed(served_tokens(200, 1));
  sequence second = first.fork();
  sequence third = first.fork();
  sequence fourth = first.fork();
  second.feed(1);
  third.feed(2);
  check_failure([&] { fourth.feed(3); }, error_kind::context_full, {"384 tokens", "cache_tokens"});
  CHECK(fourth.size() == 200);
  first.truncate(0);
  const std::span<const float> logits = fourth.feed(3);
  lone_runner(load_served(cache_kind::dense, {}), tolerance).check_logits(fourth.tokens(), logits);
  check_error([] { load_served(cache_kind::dense, {.context = 256, .cache_tokens = 255}); }, {"cache_tokens", "256"});
}

TEST_CASE("a bad request is refused when it is submitted") {
  model loaded = load_served(cache_kind::dense, {.context = 10});
  token_engine engine(loaded);
  check_error([&] { engine.submit({}); }, {"empty"});
  check_error([&] { engine.submit({{1, served_vocabulary}}); }, {"token id 101"});
  check_failure([&] { engine.submit({served_tokens(11, 1)}); }, error_kind::context_full, {"11 tokens"});
  check_error([&] { engine.submit({{1}, {.top_logprobs = 21}}); }, {"top_logprobs", "21"});
  check_error([&] { engine.submit({{1}, {.stop_strings = {"a"}}}); }, {"tokenizer"});
  check_error([&] { engine.submit({{1}, {.sampling = {.repetition_penalty = 0}}}); }, {"repetition penalty"});
  check_error([&] { engine.submit({{1}, {}, {2}}); }, {"boundary 2"});
  CHECK_FALSE(engine.wait());
}
