#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/sampling/host_sampler.hpp>

#include <algorithm>
#include <cstddef>

namespace tgraph::detail {

TGRAPH_COMPILED_ONCE float host_sampler::highest_of(std::span<const float> all) {
  std::array<float, 16> lanes{};  // Independent maxima, which compilers vectorise.
  lanes.fill(-infinity);
  std::span<const float> logits = all;
  for (; logits.size() >= lanes.size(); logits = logits.subspan(lanes.size()))
    for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::max(lanes[i], logits[i]);
  for (const float logit : logits) lanes[0] = std::max(lanes[0], logit);
  const float highest = *std::max_element(lanes.begin(), lanes.end());
  const auto broken = std::count_if(all.begin(), all.end(), [](float logit) { return __builtin_isnan(logit); });
  require(broken == 0, "cannot pick a token: ", broken, " of the ", all.size(),
          " logits are NaN, not finite numbers; the model's weights may be damaged");
  require(highest > -infinity, "cannot pick a token: none of the ", all.size(), " logits is a finite number");
  return highest;
}

/// The top k, in no order. Whenever 2k have gathered, the better half sets the bar for the rest.
TGRAPH_COMPILED_ONCE std::span<host_sampler::entry> host_sampler::gather(const sample_rule& rule,
                                                                         std::span<const float> logits, float highest) {
  if (entries_.size() < logits.size()) entries_.resize(logits.size());
  const std::size_t most = rule.top_k == 0 ? logits.size() : static_cast<std::size_t>(rule.top_k);
  entry* const first = entries_.data();
  std::size_t count = 0;
  float bar = -infinity;
  for (std::size_t id = 0; id < logits.size() && bar < highest; ++id) {
    if (logits[id] > bar) first[count++] = {logits[id], static_cast<token>(id), 0};
    if (count < 2 * most) continue;
    std::nth_element(first, first + most - 1, first + count);
    count = most;
    bar = first[most - 1].logit;
  }
  if (count > most) std::nth_element(first, first + most - 1, first + count);
  return {first, std::min(count, most)};
}

/// Sets the distances and the mass of each band of distances. Returns the total mass, and what `min_p` keeps.
TGRAPH_COMPILED_ONCE std::array<std::uint64_t, 2> host_sampler::weigh(const sample_rule& rule, std::span<entry> pool,
                                                                      float highest) {
  std::uint64_t total = 0;
  std::uint64_t above_min_p = 0;
  bands_.fill(0);
  for (entry& each : pool) {
    each.distance = rule.distance(highest, each.logit);
    const std::uint64_t weight = weights::at(each.distance);
    bands_[each.distance / band_width] += weight;
    total += weight;
    above_min_p += weight >= rule.least ? weight : 0;
  }
  return {total, above_min_p};
}

/// The token at which the running mass, likeliest first, reaches `goal`. Only one band is searched, by halving.
TGRAPH_COMPILED_ONCE host_sampler::rank host_sampler::reach(std::span<entry> pool, std::uint64_t goal) const {
  std::uint64_t before = 0;
  std::uint32_t band = 0;
  while (before + bands_[band] < goal) before += bands_[band++];
  auto first = pool.begin();
  auto last = std::partition(first, pool.end(), [&](const entry& e) { return e.distance / band_width == band; });
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last);
    std::uint64_t through_half = before;
    for (auto each = first; each != middle; ++each) through_half += weights::at(each->distance);
    if (through_half >= goal) {
      last = middle;
    } else {
      first = middle;
      before = through_half;
    }
  }
  return {first->id, before + weights::at(first->distance)};
}

TGRAPH_COMPILED_ONCE token host_sampler::pick(const sample_rule& rule, std::span<const float> logits) {
  const float highest = highest_of(logits);
  if (rule.top_k == 1 || highest == infinity)
    return static_cast<token>(std::find(logits.begin(), logits.end(), highest) - logits.begin());

  const std::span<entry> pool = gather(rule, logits, highest);
  const auto [total, above_min_p] = weigh(rule, pool, highest);
  const std::uint64_t nucleus = rule.top_p < 1 ? reach(pool, rule.nucleus(total)).mass : total;
  return reach(pool, rule.goal(std::min(above_min_p, nucleus))).id;
}

TGRAPH_COMPILED_ONCE void host_sampler::list(const sample_rule& rule, std::span<const float> logits,
                                             std::vector<candidate>& list) {
  const std::span<entry> pool = gather(rule, logits, highest_of(logits));
  std::sort(pool.begin(), pool.end());
  list.clear();
  for (const entry& each : pool) list.push_back({each.id, each.logit});
}

TGRAPH_COMPILED_ONCE std::span<const float> host_sampler::changed(const sample_plan& plan,
                                                                  std::span<const float> logits) {
  logits = logits.first(plan.rule.vocabulary);
  if (!plan.changes_logits()) return logits;
  highest_of(logits);  // So that the model's faults are told from the settings'.
  changed_.assign(logits.begin(), logits.end());
  for (const logit_edit& edit : plan.edits) changed_[edit.id] = edit(changed_[edit.id]);
  for (std::size_t id = 0; !plan.mask.empty() && id < changed_.size(); ++id)
    if ((plan.mask[id / 32] >> id % 32 & 1) == 0) changed_[id] = -infinity;
  require(std::ranges::any_of(changed_, [](float logit) { return logit > -infinity; }),
          "cannot pick a token: the mask and the logit bias allow none");
  return changed_;
}

TGRAPH_COMPILED_ONCE token_logprobs host_sampler::score(std::span<const float> logits, token id, int top) {
  const float highest = highest_of(logits);
  double total = 0;
  for (const float logit : logits) total += expf(logit - highest);
  const float shift = highest + static_cast<float>(log(total));
  token_logprobs scores{id, logits[id] - shift};
  sample_rule likeliest{};
  likeliest.top_k = top;
  if (top > 0) list(likeliest, logits, scores.top);
  for (candidate& each : scores.top) each.logit -= shift;
  return scores;
}

}  // namespace tgraph::detail
