#pragma once

#include <tgraph/runtime/token_engine.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "support/synthetic_hybrid.hpp"
#include "support/synthetic_llama.hpp"

// Small models with each kind of cache, and what their answers should be.
namespace tgraph::testing {

enum class cache_kind { dense, windowed, recurrent };

inline constexpr int served_vocabulary = 101;

inline checkpoint served_file(cache_kind kind) {
  if (kind == cache_kind::recurrent)
    return synthetic_hybrid(
               {.state_size = 16, .key_heads = 2, .value_heads = 2, .head_size = 16, .query_heads = 1, .width = 32})
        .file;
  synthetic made = synthetic_llama({.group = 1, .width = 32, .feed_forward = 32});
  if (kind == cache_kind::windowed) made.set_for_each_layer("attention.sliding_window", {40, 0});
  return made.file;
}

/// Loads `served_file` on one back end.
using served_loader = std::function<model(cache_kind, options)>;

/// Runs texts alone, in a model of its own.
class lone_runner {
 public:
  lone_runner(model alone, double tolerance) : model_(std::move(alone)), tolerance_(tolerance) {}

  /// The logits after each token.
  std::vector<std::vector<float>> logits(std::span<const token> text) {
    std::vector<std::vector<float>> all;
    model_.start().feed(text,
                        [&](int /*index*/, std::span<const float> row) { all.emplace_back(row.begin(), row.end()); });
    return all;
  }

  void check_logits(std::span<const token> text, std::span<const float> got) {
    const std::vector<float> wanted = logits(text).back();
    double worst = 0;
    for (std::size_t id = 0; id < wanted.size(); ++id) worst = std::max<double>(worst, std::abs(got[id] - wanted[id]));
    REQUIRE(worst <= tolerance_);
  }

  /// Every token must be among the top k, and every log-probability must be that of the run alone.
  void check_answer(const request& asked, const generation& answer) {
    std::vector<token> text = asked.prompt;
    text.insert(text.end(), answer.tokens.begin(), answer.tokens.end());
    const auto all = logits(text);
    const sampling_options& sampling = asked.options.sampling;
    for (std::size_t i = 0; i < answer.tokens.size(); ++i) {
      const std::vector<float>& row = all[asked.prompt.size() + i - 1];
      const auto likelier =
          std::ranges::count_if(row, [&](float other) { return other > row[answer.tokens[i]] + tolerance_; });
      REQUIRE(likelier < (sampling.temperature == 0 ? 1 : sampling.top_k));
      if (asked.options.logprobs)
        check_scores(answer.logprobs.at(i), row, answer.tokens[i], asked.options.top_logprobs);
    }
    for (std::size_t i = 0; i < answer.prompt_logprobs.size(); ++i)
      check_scores(answer.prompt_logprobs[i], all[i], text[i + 1], asked.options.top_logprobs);
  }

 private:
  void check_scores(const token_logprobs& got, const std::vector<float>& row, token id, int top) const {
    double total = 0;
    for (const float logit : row) total += std::exp(logit);
    std::vector<float> sorted = row;
    std::ranges::sort(sorted, std::greater());
    REQUIRE((got.id == id && std::ssize(got.top) == top));
    double worst = std::abs(got.logprob - row[id] + std::log(total));
    for (int rank = 0; rank < top; ++rank)
      worst = std::max({worst, std::abs(got.top[rank].logit - sorted[rank] + std::log(total)),
                        std::abs(got.top[rank].logit - row[got.top[rank].id] + std::log(total))});
    REQUIRE(worst <= tolerance_);
  }

  model model_;
  double tolerance_;
};

/// Polls until all requests have ended.
inline std::map<request_id, event> finish_all(token_engine& engine) {
  std::map<request_id, event> ends;
  while (engine.wait())
    for (event& next : engine.poll())
      if (next.answer) ends[next.request] = std::move(next);
  return ends;
}

/// With no sequence or request left, every page must be free once the kept prefixes are evicted.
inline void check_no_page_leaks(const model& loaded) {
  detail::sequence_table& table = detail::model_access::feeder_of(loaded).sequences();
  for (const bool evicts : {false, true}) {
    if (evicts) table.evict_all();
    for (const auto kind : {detail::block_kind::page, detail::block_kind::window_page}) {
      const detail::page_pool& pool = table.pages().pool(kind);
      CHECK((evicts ? pool.free_pages() : pool.unpinned_pages()) == pool.size());
    }
  }
  for (int slot = 0; slot < table.slots(); ++slot) CHECK(table.use(slot) == detail::slot_use::free);
}

}  // namespace tgraph::testing
