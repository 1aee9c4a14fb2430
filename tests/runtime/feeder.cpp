#include <tgraph/runtime/model.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <optional>
#include <vector>

#include "support/error_kinds.hpp"
#include "support/random.hpp"

using namespace tgraph;
using testing::check_error, testing::random_tokens;

namespace {

constexpr int vocabulary = 1000;

/// Caches each token through the page tables. Its one logit is the sum of the cached sequence so far.
class summing_backend final : public detail::backend {
 public:
  std::vector<std::size_t> step_sizes;
  int steps_until_failure = -1;
  position last_position{};

  summing_backend(int context, int batch, int sequences)
      : pages_each_(detail::divide_up(context, detail::page_positions)),
        page_tables_(static_cast<std::size_t>(pages_each_) * (sequences + 1), -1),
        cells_(page_tables_.size() * detail::page_positions) {
    report.model = {"sum", "none", "none", 1, 1, context, batch, sequences};
    report.model.cache_tokens = std::int64_t{sequences} * pages_each_ * detail::page_positions;
    report.model.cached_prefixes = 1;
    token_limit = vocabulary;
  }

  std::span<const float> run(const detail::step& step) override {
    require(steps_until_failure-- != 0, "the device failed");
    step_sizes.push_back(step.rows.size());
    std::copy_n(step.rows.back().positions, 4, last_position.begin());
    for (const detail::step_row& row : step.rows) cell(row.sequence, row.index) = row.token;
    logits_.assign(step.outputs.size(), 0);
    for (std::size_t i = 0; i < logits_.size(); ++i) {
      const detail::step_row& row = step.rows[step.outputs[i]];
      for (int index = 0; index <= row.index; ++index) logits_[i] += static_cast<float>(cell(row.sequence, index));
    }
    return logits_;
  }

  void map_page(std::size_t entry, int page) override { page_tables_.at(entry) = page; }
  void copy_block(detail::block_kind kind, int from, int to) override {
    constexpr int size = detail::page_positions;
    if (kind == detail::block_kind::page) std::copy_n(&cells_.at(from * size), size, &cells_.at(to * size));
  }

 private:
  token& cell(int sequence, int index) {
    const int page = page_tables_.at(sequence * pages_each_ + index / detail::page_positions);
    return cells_.at(page * detail::page_positions + index % detail::page_positions);
  }

  int pages_each_;
  std::vector<int> page_tables_;
  std::vector<token> cells_;
  std::vector<float> logits_;
};

struct rig {
  summing_backend* backend;
  model loaded;

  rig(int context, int batch, int sequences = 1) : rig(std::make_unique<summing_backend>(context, batch, sequences)) {}
  explicit rig(std::unique_ptr<summing_backend> owned) : backend(owned.get()), loaded(std::move(owned)) {}
};

float sum_of(std::span<const token> tokens) {
  float sum = 0;
  for (const token id : tokens) sum += static_cast<float>(id);
  return sum;
}

}  // namespace

TEST_CASE("input is cut into steps of at most the batch") {
  rig test(400, 100);
  sequence text = test.loaded.start();
  const std::vector<token> tokens = random_tokens(250, vocabulary);
  CHECK(text.feed(tokens)[0] == sum_of(tokens));
  CHECK(test.backend->step_sizes == std::vector<std::size_t>{100, 100, 50});
  CHECK(test.loaded.counts().steps == 3);
  CHECK(std::ranges::equal(text.tokens(), tokens));
}

TEST_CASE("a callback gets every position in order") {
  rig test(400, 100);
  sequence text = test.loaded.start();
  text.feed(7);
  int next = 1;
  text.feed(random_tokens(150, vocabulary), [&](int position, std::span<const float> logits) {
    CHECK(position == next++);
    CHECK(logits[0] == sum_of(text.tokens().first(next)));
  });
  CHECK(next == 151);
  CHECK(std::ranges::max(test.backend->step_sizes) == 64);
}

TEST_CASE("a step gives as many rows of logits as the back end has room for") {
  auto backend = std::make_unique<summing_backend>(400, 300, 1);
  backend->report.model.logit_rows = 200;
  rig test(std::move(backend));
  test.loaded.start().feed(random_tokens(250, vocabulary), [](int /*position*/, std::span<const float> /*logits*/) {});
  CHECK(test.backend->step_sizes == std::vector<std::size_t>{200, 50});
}

TEST_CASE("errors leave the sequence as it was") {
  rig test(200, 50);
  sequence text = test.loaded.start();
  const std::vector<token> kept = random_tokens(60, vocabulary);
  text.feed(kept);
  const std::vector<token> filling = random_tokens(140, vocabulary, 2);

  SECTION("bad input") {
    check_error([&] { text.feed(std::span<const token>()); }, {"no tokens"});
    check_error([&] { text.feed(std::vector<token>{1, vocabulary}); }, {"token id 1000", "1000 entries"});
    check_error([&] { text.feed(-1); }, {"token id -1"});
    testing::check_failure([&] { text.feed(std::vector<token>(141)); }, error_kind::context_full,
                           {"201 tokens", "context of 200"});
    check_error([&] { text.truncate(61); }, {"60 tokens to 61"});
    check_error([&] { text.truncate(-1); }, {"60 tokens to -1"});
    CHECK(test.loaded.counts().steps == 2);
  }
  SECTION("a failed step") {
    test.backend->steps_until_failure = 2;
    check_error([&] { text.feed(filling); }, {"the device failed"});
  }
  SECTION("a callback that throws") {
    const auto stop_late = [](int position, std::span<const float> /*logits*/) { require(position < 170, "stopped"); };
    check_error([&] { text.feed(filling, stop_late); }, {"stopped"});
  }
  SECTION("a callback that uses the model") {
    const auto feed = [&](int /*position*/, std::span<const float> /*logits*/) { text.feed(1); };
    const auto truncate = [&](int /*position*/, std::span<const float> /*logits*/) { text.truncate(0); };
    check_error([&] { text.feed(filling, feed); }, {"callback cannot feed"});
    check_error([&] { text.feed(filling, truncate); }, {"callback cannot feed or truncate"});
  }
  CHECK(std::ranges::equal(text.tokens(), kept));
  CHECK(text.feed(filling)[0] == sum_of(kept) + sum_of(filling));
}

TEST_CASE("sequences are limited, free their places and keep the model alive") {
  std::optional<rig> test(std::in_place, 64, 8, 2);
  sequence first = test->loaded.start();
  first.feed(5);
  {
    sequence second = test->loaded.start();
    second.feed(9);
    check_error([&] { test->loaded.start(); }, {"all 2 sequences are in use"});
  }
  first = test->loaded.start();
  sequence third = test->loaded.start();
  test.reset();
  CHECK(first.feed(1)[0] == 1);
  CHECK(third.feed(2)[0] == 2);
}

TEST_CASE("pages are neither mixed up nor lost, however sequences grow and shrink") {
  constexpr int context = 200;
  rig test(context, 70, 3);
  sequence texts[] = {test.loaded.start(), test.loaded.start(), test.loaded.start()};
  testing::random_numbers random(1);
  for (int round = 0; round < 500; ++round) {
    sequence& text = texts[random.below(3)];
    if (text.size() == context || random.below(4) == 0) text.truncate(random.below(std::max(text.size(), 1)));
    const float got = text.feed(random_tokens(1 + random.below(context - text.size()), vocabulary, round))[0];
    REQUIRE(got == sum_of(text.tokens()));
  }
}

TEST_CASE("several sequences share steps, and get only the logits that they ask for") {
  rig test(200, 50, 3);
  sequence texts[] = {test.loaded.start(), test.loaded.start(), test.loaded.start()};
  const std::vector<token> tokens = random_tokens(70, vocabulary);
  const std::span all(tokens);
  const input inputs[] = {{&texts[0], all.first(1)}, {&texts[1], all, 2}, {&texts[2], all.first(5), 0}};
  std::vector<std::pair<int, int>> seen;
  CHECK(test.loaded.feed(inputs, [&](int which, int index, std::span<const float> logits) {
    seen.emplace_back(which, index);
    CHECK(logits[0] == sum_of(all.first(index + 1)));
  }));
  CHECK(seen == std::vector<std::pair<int, int>>{{0, 0}, {1, 68}, {1, 69}});
  CHECK(test.backend->step_sizes == std::vector<std::size_t>{50, 26});
}

TEST_CASE("a cancelled prompt keeps the steps that were done, and can go on") {
  rig test(200, 30);
  sequence text = test.loaded.start();
  const std::vector<token> tokens = random_tokens(100, vocabulary);
  const input prompt{&text, tokens};
  int allowed = 2;
  CHECK_FALSE(test.loaded.feed(prompt, {}, [&] { return allowed-- > 0; }));
  REQUIRE(text.size() == 60);
  CHECK(text.feed(std::span(tokens).subspan(60))[0] == sum_of(tokens));
}

TEST_CASE("bad inputs to a shared step are refused, and change nothing") {
  rig test(100, 30, 2);
  rig other(100, 30);
  sequence text = test.loaded.start();
  sequence second = test.loaded.start();
  sequence stranger = other.loaded.start();
  const token ids[] = {1, 2};
  const position places[] = {{0, -1, 0, 0}, {}};
  const float embedding[] = {1};
  const auto refuses = [&](const input& bad, const char* phrase) {
    const input inputs[] = {{&text, ids}, bad};
    check_error([&] { test.loaded.feed(inputs, {}); }, {phrase});
    CHECK(text.size() + second.size() == 0);
  };
  refuses({&text, ids}, "only one input");
  refuses({&stranger, ids}, "not a sequence of this model");
  refuses({&second, ids, 3}, "last 3 of 2");
  refuses({.target = &second, .tokens = ids, .positions = std::span(places).first(1)}, "1 positions for 2");
  refuses({.target = &second, .tokens = ids, .positions = places}, "-1");
  refuses({.target = &second, .tokens = ids, .embeddings = embedding}, "not both");
  refuses({.target = &second, .embeddings = embedding}, "cannot take embeddings");
}

TEST_CASE("text follows the furthest position so far, also after truncation") {
  rig test(100, 30);
  sequence text = test.loaded.start();
  const token ids[] = {1, 2};
  const position places[] = {{0, 5, 9, 0}, {0, 20, 3, 0}};
  const input image{.target = &text, .tokens = ids, .positions = places};
  test.loaded.feed(image, {});
  CHECK(test.backend->last_position == places[1]);
  text.feed(3);
  CHECK(test.backend->last_position == position{21, 21, 21, 0});
  text.truncate(1);
  text.feed(3);
  CHECK(test.backend->last_position == position{10, 10, 10, 0});
}

TEST_CASE("going back past what the cache keeps computes the tokens again") {
  rig test(200, 200, 2);
  test.backend->report.model.is_recurrent = true;
  test.backend->report.model.snapshots = 11;
  sequence text = test.loaded.start();
  const std::vector<token> tokens = random_tokens(100, vocabulary);
  text.feed(tokens);
  text.truncate(92);
  text.feed(tokens[92]);
  text.truncate(89);  // Close to the end, but not to the furthest that it has been.
  CHECK(text.fork().feed(tokens[89])[0] == sum_of(std::span(tokens).first(90)));
  CHECK(test.backend->step_sizes == std::vector<std::size_t>{100, 1, 90});
}
