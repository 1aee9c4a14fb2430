#pragma once

#include <map>
#include <new>
#include <optional>
#include <vector>

#include "support/heap.hpp"
#include "support/random.hpp"
#include "support/served_models.hpp"

namespace tgraph::testing {

/// Throws arrivals, cancels, forks, edits, saves and failed allocations at a pool that is too small for them all.
class random_serving {
 public:
  struct tally {
    int answers = 0;
    int reused = 0;
    int cancelled = 0;
    int failed = 0;
    int restored = 0;
  };

  static options small_pool(draft drafts = draft::none) {
    return {
        .context = context, .batch = 48, .sequences = 5, .draft = drafts, .cache_tokens = 9 * 64, .cached_prefixes = 3};
  }

  random_serving(model served, lone_runner alone, int seed)
      : model_(std::move(served)), alone_(std::move(alone)), random_(seed), texts_{some_tokens(100)} {}

  tally run(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      is_plain_ = round / 100 % 2 == 0;  // Stretches in which steps can be queued.
      const int action = random_.below(40);
      if (action < 5 && pending_.size() < 8) submit();
      if (action == 5 && !pending_.empty()) cancel();
      if (action == 6 || action == 7) edit();
      if (action == 8 && own_) save_and_restore();
      if (action == 9) own_.reset();
      poll();
    }
    own_.reset();
    while (engine_.wait()) poll();
    CHECK(pending_.empty());
    check_no_page_leaks(model_);
    return seen_;
  }

 private:
  static constexpr int context = 300;

  struct pending_request {
    request asked;
    std::vector<token> streamed{};
    bool is_cancelled = false;
  };

  std::vector<token> some_tokens(int most) {
    return random_tokens(1 + random_.below(most), served_vocabulary, random_.next());
  }

  /// False if an allocation failed, as one sometimes is made to, or if there was no room.
  bool survives(std::invocable auto action) {
    heap::failing = random_.below(12) == 0 ? heap::allocations + random_.below(6) : -1;
    bool has_run = false;
    try {
      action();
      has_run = true;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    } catch (const error& failure) {
      heap::failing = -1;
      INFO(failure.what());
      REQUIRE(is_lack_of_room(failure));
    }
    heap::failing = -1;
    return has_run;
  }

  static bool is_lack_of_room(const error& failure) {
    return std::string_view(failure.what()).find("destroy") != std::string_view::npos;
  }

  /// An earlier text: whole, cut a little or cut anywhere, and continued.
  std::vector<token> next_prompt() {
    std::vector<token> text = texts_[texts_.size() - 1 - random_.below(std::min<int>(std::ssize(texts_), 4))];
    const int size = static_cast<int>(text.size());
    const int cuts[] = {0, 0, random_.below(3), random_.below(size)};
    text.resize(size > context - 70 ? random_.below(100) : std::max(size - cuts[random_.below(4)], 0));
    if (text.empty() || random_.below(5) > 0) std::ranges::copy(some_tokens(60), std::back_inserter(text));
    return texts_.emplace_back(text);
  }

  void submit() {
    request asked{next_prompt(), {.max_tokens = random_.below(50)}};
    generation_options& options = asked.options;
    if (random_.below(2) == 0) options.sampling = {.temperature = 1, .top_k = 3, .seed = random_.next()};
    options.stop_tokens = {random_.below(served_vocabulary)};
    options.logprobs = !is_plain_;
    options.prompt_logprobs = !is_plain_ && random_.below(5) == 0;
    options.top_logprobs = random_.below(4);
    options.shares_cache = random_.below(10) > 0;
    asked.boundaries = {random_.below(static_cast<int>(asked.prompt.size()))};
    request_id id = 0;
    if (survives([&] { id = engine_.submit(asked); })) pending_[id] = {asked};
  }

  void cancel() {
    const auto chosen = std::next(pending_.begin(), random_.below(static_cast<int>(pending_.size())));
    if (survives([&] { engine_.cancel(chosen->first); })) chosen->second.is_cancelled = true;
  }

  /// A sequence of the caller's own shares the pool, and lends its prefix.
  void edit() {
    const std::vector<token> more = some_tokens(40);
    std::span<const float> logits;
    bool is_kept = false;
    const auto feed = [&] {
      if (!own_) own_ = model_.start();
      sequence edited = own_->fork();
      if (random_.below(2) == 0 || edited.size() > 200)
        edited.truncate(random_.below(std::min(edited.size(), 200) + 1));
      logits = edited.feed(more);
      is_kept = random_.below(4) > 0;
      if (is_kept) own_ = std::move(edited);
    };
    if (survives(feed) && is_kept) {
      alone_.check_logits(own_->tokens(), logits);
      texts_.emplace_back(own_->tokens().begin(), own_->tokens().end());
    }
  }

  void save_and_restore() {
    const std::vector<token> before(own_->tokens().begin(), own_->tokens().end());
    std::span<const float> logits;
    const auto round_trip = [&] {
      const std::vector<std::uint8_t> saved = own_->save();
      own_.reset();
      own_ = model_.restore(saved);
      logits = own_->feed(7);
    };
    if (!survives(round_trip)) return;
    REQUIRE(std::ranges::equal(own_->tokens().first(before.size()), before));
    alone_.check_logits(own_->tokens(), logits);
    ++seen_.restored;
  }

  void poll() {
    std::span<event> events;
    survives([&] { events = engine_.poll(); });
    for (const event& next : events) {
      pending_request& own = pending_.at(next.request);
      if (!next.answer) {
        own.streamed.push_back(next.id);
        continue;
      }
      check_end(own, next);
      pending_.erase(next.request);
    }
  }

  void check_end(const pending_request& own, const event& end) {
    const generation& answer = *end.answer;
    REQUIRE((answer.reason == stop_reason::failed) == (end.failure != nullptr));
    if (end.failure) {
      REQUIRE_FALSE(survives([&] { std::rethrow_exception(end.failure); }));
      ++seen_.failed;
      return;
    }
    const generation_options& options = own.asked.options;
    REQUIRE(answer.tokens == own.streamed);
    REQUIRE((own.is_cancelled || answer.reason != stop_reason::cancelled));
    if (answer.reason == stop_reason::token_limit) REQUIRE(std::ssize(answer.tokens) == options.max_tokens);
    if (options.prompt_logprobs && !own.is_cancelled)
      REQUIRE(answer.prompt_logprobs.size() + 1 == own.asked.prompt.size());
    if (!options.shares_cache) REQUIRE(answer.cached_tokens == 0);
    alone_.check_answer(own.asked, answer);

    std::ranges::copy(answer.tokens, std::back_inserter(texts_.emplace_back(own.asked.prompt)));
    ++seen_.answers;
    seen_.reused += answer.cached_tokens > 0 ? 1 : 0;
    seen_.cancelled += answer.reason == stop_reason::cancelled ? 1 : 0;
  }

  model model_;
  token_engine engine_{model_};
  lone_runner alone_;
  random_numbers random_;
  std::vector<std::vector<token>> texts_;
  std::map<request_id, pending_request> pending_;
  std::optional<sequence> own_;
  bool is_plain_ = false;
  tally seen_;
};

inline random_serving::tally random_requests_match_runs_alone(model served, model alone, double tolerance, int seed) {
  const auto seen = random_serving(std::move(served), {std::move(alone), tolerance}, seed).run(600);
  CHECK((seen.answers > 20 && seen.reused > 3 && seen.cancelled > 0 && seen.restored > 0));
  return seen;
}

}  // namespace tgraph::testing
