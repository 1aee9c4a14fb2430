#pragma once

#include <tgraph/cache/prefix_search.hpp>
#include <tgraph/runtime/requests/active_request.hpp>
#include <tgraph/runtime/requests/model_drafts.hpp>

#include <algorithm>
#include <optional>
#include <span>

namespace tgraph::detail {

/// Decides which requests have a sequence. They start in order, from the longest prefix that the cache has, and when
/// the pool runs out the newest are set aside.
class admission {
 public:
  request_list waiting;
  request_list running;
  std::optional<model_drafts> drafts;

  admission(sequence_table& table, const model_info& info) : table_(table), info_(info) {}

  /// Whether more than its last token is still to be computed.
  bool is_reading(const active_request& job) const { return table_.cached(job.slot) < job.length() - 1; }

  /// Starts requests until those that are running have `budget` tokens to compute.
  void admit(int budget) {
    for (const active_request& job : running) budget -= table_.uncached(job.slot);
    const int most = lesser(lesser(info_.batch, info_.logit_rows), most_segments);
    while (budget > 0 && !waiting.empty() && std::ssize(running) < most && (table_.can_open() || running.empty())) {
      active_request& job = waiting.front();
      bool must_wait = false;
      job.attempt([&] { must_wait = !start(job); });
      if (must_wait) return;
      if (job.slot != none) budget -= table_.uncached(job.slot);
      running.splice(running.end(), waiting, waiting.begin());
    }
  }

  /// Its cache is kept, so it may find that again when it goes on. A request that is alone has no room to wait for.
  void set_aside_newest() {
    active_request& job = running.back();
    if (running.size() == 1)
      return job.attempt([&] {
        fail(error_kind::context_full, "other sequences leave too little of the KV cache of ", info_.cache_tokens,
             " tokens for this request; destroy one, or raise options::cache_tokens");
      });
    release(job);
    waiting.splice(waiting.begin(), running, std::prev(running.end()));
  }

  void release(active_request& job) noexcept {
    if (job.slot == none) return;
    const bool keeps = job.given.options.shares_cache && !has_failed;
    if (drafts) drafts->close(job, table_.cached(job.slot), keeps);
    keeps ? table_.keep(job.slot) : table_.close(job.slot);
    job.slot = none;
  }

  /// The most tokens that it can read before its state is to be kept.
  int tokens_to_boundary(const active_request& job) const {
    int nearest = info_.context;
    for (const int boundary : job.given.boundaries)
      if (boundary > table_.cached(job.slot)) nearest = lesser(nearest, boundary - table_.cached(job.slot));
    return nearest;
  }

  void keep_boundary(active_request& job) {
    const int cached = table_.cached(job.slot);
    if (std::erase(job.given.boundaries, cached) > 0 && !touch(job, cached)) table_.keep_copy(job.slot);
  }

  bool has_failed = false;  ///< The device has, so no cache can be trusted.

 private:
  cache_variant variant_of(const active_request& job) const {
    return {job.length() > info_.short_rope_limit, table_.or_usual(job.given.options.adapter_scales)};
  }
  bool touch(const active_request& job, int length) {
    return touch_boundary(table_, std::span(job.text()).first(length), variant_of(job));
  }

  /// False if it is to wait.
  bool start(active_request& job) {
    const bool shares = job.given.options.shares_cache;
    // The last token always runs, because its logits are needed.
    const int most = job.scores_prompt() ? static_cast<int>(job.answer.prompt_logprobs.size()) : job.length() - 1;
    prefix_match found = shares ? find_prefix(table_, job.text(), most, variant_of(job)) : prefix_match{};
    if (!job.has_run) job.answer.cached_tokens = found.length;
    if (job.left == 0 && !job.scores_prompt()) return job.is_over = true;
    if ((shares && awaits_prefix(job, found.length, most)) || (!running.empty() && !has_room(job, found))) return false;

    if (drafts && found.length > 0 && drafts->lacks_state(job, found.length) &&
        table_.keeps_cache(found.slot, found.length - 1))
      --found.length;
    if (!std::exchange(job.has_run, true)) job.answer.cached_tokens = found.length;
    job.text().reserve(job.text().size() + job.left + info_.snapshots);
    job.answer.tokens.reserve(job.answer.tokens.size() + job.left);
    if (!shares || !info_.has_states()) job.given.boundaries.clear();
    if (shares && info_.has_states() && found.common >= found.length + page_positions)
      job.given.boundaries.push_back(found.common);

    job.slot = open_from(table_, found, job.given.options.adapter_scales);
    const std::span rest = std::span(job.text()).first(job.length() - (job.left == 0 ? 1 : 0)).subspan(found.length);
    table_.append(job.slot, rest, rest.size());
    for (const int boundary : job.given.boundaries) touch(job, boundary);
    if (drafts) drafts->open(job, table_.cached(job.slot));
    return true;
  }

  /// Each running request that may need another page is left one.
  bool has_room(const active_request& job, const prefix_match& found) const {
    const bool is_pinned = found.length > 0 && table_.use(found.slot) == slot_use::open;
    const int pages = divide_up(job.length(), page_positions) - (is_pinned ? found.length / page_positions : 0);
    const auto unread = [this](const active_request& other) {
      return other.slot == none ? 0 : table_.uncached(other.slot);
    };
    const auto may_grow = [this](const active_request& other) {  // Its sequence may have a pending token too.
      return other.slot != none && other.length() + other.left > round_up(table_.length(other.slot), page_positions);
    };
    return table_.pages_lacking(running, unread) + pages + std::ranges::count_if(running, may_grow) <= 0;
  }

  /// Whether a running request is about to compute a page or more that this one would.
  bool awaits_prefix(const active_request& job, int cached, int most) {
    for (active_request& other : running) {
      if (other.is_over || !other.given.options.shares_cache || !is_reading(other) ||
          variant_of(other) != variant_of(job))
        continue;
      const int common =
          common_length(std::span(job.text()).first(most), std::span(other.text()).first(other.length() - 1));
      if (common < cached + page_positions || common <= table_.cached(other.slot)) continue;
      std::vector<int>& boundaries = other.given.boundaries;
      if (info_.has_states() && std::ranges::count(boundaries, common) == 0) boundaries.push_back(common);
      return true;
    }
    return false;
  }

  sequence_table& table_;
  const model_info& info_;
};

}  // namespace tgraph::detail
