#include <tgraph/runtime/requests/lookup_drafts.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <catch2/catch_test_macros.hpp>
#include <memory>
#include <vector>

#include "support/errors.hpp"

using namespace tgraph;
using tokens = std::vector<token>;

namespace {

tokens drafts_after(tokens text, int count) {
  const std::ptrdiff_t known = std::ssize(text);
  detail::look_up_drafts(text, count);
  return {text.begin() + known, text.end()};
}

/// Follows each token with the next id, and queues steps as a GPU does.
struct counting_backend final : detail::backend {
  counting_backend() {
    report.model = {"count", "none", "none", 100, 1, 80, 8, 1};
    report.model.cache_tokens = 256;
    report.model.cached_prefixes = 1;
    token_limit = 100;
  }

  std::span<const float> run(const detail::step& step) override {
    for (const detail::step_row& row : step.rows) store(row);
    logits.assign(100, 0);
    logits[cache.back() + 1] = 1;
    return logits;
  }
  bool can_queue(const detail::sample_rule& /*rule*/) const override { return true; }
  int enqueue(const detail::step& step, std::span<const detail::sample_plan> /*samples*/) override {
    for (const detail::step_row& row : step.rows) store(row);
    picks.push_back(cache.back() + 1 == faulty ? no_token : cache.back() + 1);
    return static_cast<int>(picks.size()) - 1;
  }
  void await(int ticket, std::span<detail::outcome> outcomes) override {
    for (detail::outcome& each : outcomes) each = {picks.at(ticket)};
  }
  void map_page(std::size_t /*entry*/, int /*page*/) override {}
  void copy_block(detail::block_kind /*kind*/, int /*from*/, int /*to*/) override {}

  void store(const detail::step_row& row) {
    cache.resize(row.index);
    is_long.resize(row.index);
    is_long.push_back(row.is_long);
    cache.push_back(row.token == detail::last_pick ? cache.back() + 1 : row.token);
  }

  tokens cache;
  std::vector<bool> is_long;
  std::vector<float> logits;
  tokens picks;
  token faulty = no_token;
};

struct counting_model {
  counting_backend* backend = new counting_backend;
  model loaded{std::unique_ptr<detail::backend>(backend)};
};

}  // namespace

TEST_CASE("drafts continue the longest earlier match, and the latest of equals") {
  CHECK(drafts_after({1, 2, 3, 4, 5, 9, 2, 3, 6, 7, 1, 2, 3}, 2) == tokens{4, 5});
  CHECK(drafts_after({2, 3, 4, 5, 2, 3, 6, 7, 2, 3}, 3) == tokens{6, 7, 2});
  CHECK(drafts_after({1, 2, 1, 2}, 5) == tokens{1, 2, 1, 2, 1});
  CHECK(drafts_after({1, 2, 3, 2}, 3).empty());
  CHECK(drafts_after({1}, 3).empty());
}

TEST_CASE_METHOD(counting_model, "queued steps stop at the limit without one to spare") {
  CHECK(token_generator(loaded, {.max_tokens = 4}).complete(tokens{1}).tokens == tokens{2, 3, 4, 5});
  CHECK(backend->cache == tokens{1, 2, 3, 4});
  CHECK(token_generator(loaded).complete(tokens{0}).tokens.size() == 79);
  CHECK(backend->cache.size() == 79);
}

TEST_CASE_METHOD(counting_model, "the step that was queued behind a stop token serves the next prompt") {
  token_generator generator(loaded, {.stop_tokens = {5, 12}});
  CHECK(generator.complete(tokens{1}).tokens == tokens{2, 3, 4});
  const generation next = generator.complete(tokens{1, 2, 3, 4, 5, 9});
  CHECK(next.cached_tokens == 5);
  CHECK(next.tokens == tokens{10, 11});
  CHECK(backend->cache == tokens{1, 2, 3, 4, 5, 9, 10, 11, 12});
}

TEST_CASE("queued steps make way for a change of rope factors") {
  for (int limit = 1; limit <= 8; ++limit) {
    for (const bool ends_at_stop : {false, true}) {
      counting_model test;
      test.backend->report.model.short_rope_limit = limit;
      token_generator generator(test.loaded, {.max_tokens = ends_at_stop ? 20 : 6, .stop_tokens = {8}});
      CHECK(generator.complete(tokens{1}).tokens == tokens{2, 3, 4, 5, 6, 7});
      const tokens& cache = test.backend->cache;
      CHECK(tokens(cache.begin(), cache.begin() + 6) == tokens{1, 2, 3, 4, 5, 6});
      CHECK(test.backend->is_long == std::vector<bool>(cache.size(), std::ssize(cache) > limit));
    }
  }
}

TEST_CASE_METHOD(counting_model, "a queued step that fails leaves no token behind") {
  token_generator generator(loaded, {.max_tokens = 6});
  backend->faulty = 5;
  testing::check_error([&] { generator.complete(tokens{1}); }, {"finite"});
  backend->faulty = no_token;
  CHECK(generator.complete(tokens{1, 2, 3, 4, 0, 6}).cached_tokens == 4);
}

TEST_CASE_METHOD(counting_model, "a model that is to draft with a head needs one") {
  backend->report.model.draft = draft::mtp;
  testing::check_error([&] { token_generator{loaded}; }, {"set_drafter"});
}
