#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/sampling/host_sampler.hpp>
#include <tgraph/sampling/penalties.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tgraph {

namespace detail {
struct sampler_access;
}

/// Chooses tokens. The same options and logits give the same tokens on every platform, whether it is given the logits
/// or `sequence::sample` runs it on a GPU.
class sampler {
 public:
  explicit sampler(sampling_options given = {}) : options_(std::move(given)) {
    require(options_.temperature >= 0 && __builtin_isfinite(options_.temperature),
            "the temperature must be 0 or a finite positive number, but is ", options_.temperature);
    require(options_.top_k >= 0, "top_k must be 0 or more, but is ", options_.top_k);
    require(options_.top_p > 0 && options_.top_p <= 1, "top_p must be above 0 and at most 1, but is ", options_.top_p);
    require(options_.min_p >= 0 && options_.min_p <= 1, "min_p must be from 0 to 1, but is ", options_.min_p);
    require(options_.vocabulary >= 0, "the vocabulary to sample from must be 0 or more, but is ", options_.vocabulary);
    require(options_.repetition_penalty > 0 && __builtin_isfinite(options_.repetition_penalty),
            "the repetition penalty must be a finite positive number, but is ", options_.repetition_penalty);
    for (const float penalty : {options_.presence_penalty, options_.frequency_penalty})
      require(__builtin_isfinite(penalty), "a presence or frequency penalty must be a finite number, but is ", penalty);
    require(options_.penalty_window >= 0, "penalty_window must be 0 or more, but is ", options_.penalty_window);
    for (const auto [id, bias] : options_.logit_bias)
      require(id >= 0 && bias < __builtin_inff(), "a logit bias of ", bias, " for token ", id,
              " is not a number below infinity for a token");
  }

  /// Never picks a logit of -infinity. It throws if there is no other, or if one is NaN. Among equal logits the
  /// lowest id ranks first. It allocates only for a vocabulary larger than any before.
  ///
  /// The penalties and the mask see `text`. Its answer is as many of its last tokens as this sampler has picked.
  token pick(std::span<const float> logits, std::span<const token> text = {}) {
    planned_ = 0;
    plan(text, static_cast<int>(logits.size()), own_penalties_, own_plan_);
    fill_mask(text, own_plan_);
    return finish(own_plan_, {.logits = logits});
  }

  /// Each pick takes one random number. This makes the next take the one after the seed's first `picks`.
  void seek(std::uint64_t picks) { first_pick_ = picks_ = picks; }

 private:
  friend struct detail::sampler_access;
  using weights = detail::token_weights;

  /// Plans the sample after those that are planned and not yet finished. Its mask still allows every token.
  void plan(std::span<const token> text, int vocabulary, detail::penalty_counter& penalties, detail::sample_plan& to) {
    for (const candidate& each : options_.logit_bias)
      require(each.id < vocabulary, "the logit bias names token ", each.id, ", but the vocabulary has ", vocabulary,
              " entries");
    to.rule = rule_for(planned_++, vocabulary);
    to.is_scored = false;
    penalties.list(options_, text, to.rule.number - first_pick_, to.rule.vocabulary, to.edits);
    to.mask.assign(options_.mask ? detail::divide_up(vocabulary, 32) : 0, ~std::uint32_t{0});
  }

  void fill_mask(std::span<const token> text, detail::sample_plan& planned) const {
    if (!planned.mask.empty()) options_.mask(text, planned.mask);
  }

  /// The sample that comes `later` picks after the next.
  detail::sample_rule rule_for(int later, int vocabulary) const {
    if (options_.vocabulary != 0) vocabulary = detail::lesser(vocabulary, options_.vocabulary);
    const bool is_greedy = options_.temperature == 0 && !options_.choose;
    const int top_k = is_greedy ? 1 : options_.top_k;
    return {.number = picks_ + later,
            .uniform = uniform(picks_ + later),
            .scale = weights::steps_per_logit / divisor(),
            .least = weights::share(weights::likeliest, options_.min_p),
            .top_p = options_.top_p,
            .top_k = top_k == 0 ? 0 : detail::lesser(top_k, vocabulary),
            .vocabulary = vocabulary,
            .lists = static_cast<bool>(options_.choose),
            .on_host = options_.on_host};
  }

  token finish(const detail::sample_plan& planned, const detail::outcome& found) {
    const detail::sample_rule& rule = planned.rule;
    picks_ = rule.number + 1;
    planned_ = detail::greater(planned_ - 1, 0);
    if (found.id != no_token) return found.id;
    require(!found.logits.empty() || !found.shortlist.empty(),
            "cannot pick a token: a logit is NaN, or none is a finite number");
    if (!rule.lists) return host_.pick(rule, host_.changed(planned, found.logits));
    shortlist_.assign(found.shortlist.begin(), found.shortlist.end());
    if (shortlist_.empty()) host_.list(rule, host_.changed(planned, found.logits), shortlist_);
    const std::span kept = std::span(shortlist_).first(count_kept(rule));
    for (candidate& each : kept) each.logit /= divisor();
    return options_.choose(kept);
  }

  /// How many of the shortlist pass `top_p` and `min_p`.
  std::size_t count_kept(const detail::sample_rule& rule) const {
    const float highest = shortlist_.front().logit;
    const auto weight_of = [&](const candidate& each) {
      return weights::at(each.logit == highest ? 0 : rule.distance(highest, each.logit));
    };
    std::uint64_t total = 0;
    for (const candidate& each : shortlist_) total += weight_of(each);
    std::size_t count = 0;
    for (std::uint64_t mass = 0; count < shortlist_.size(); ++count) {
      const std::uint64_t weight = weight_of(shortlist_[count]);
      if ((options_.top_p < 1 && mass >= rule.nucleus(total)) || (options_.min_p > 0 && weight < rule.least)) break;
      mass += weight;
    }
    return count;
  }

  float divisor() const { return options_.temperature == 0 ? 1 : options_.temperature; }

  /// SplitMix64, since the standard distributions differ between libraries.
  double uniform(std::uint64_t number) const {
    const std::uint64_t state = options_.seed + (number + 1) * 0x9E3779B97F4A7C15U;
    std::uint64_t bits = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
  }

  sampling_options options_;
  std::uint64_t picks_ = 0;
  std::uint64_t first_pick_ = 0;
  int planned_ = 0;
  detail::host_sampler host_;
  std::vector<candidate> shortlist_;
  detail::penalty_counter own_penalties_;
  detail::sample_plan own_plan_;
};

/// A sample in two halves, with a step between them.
struct detail::sampler_access {
  static void plan(sampler& picker, std::span<const token> text, int vocabulary, penalty_counter& penalties,
                   sample_plan& to) {
    picker.plan(text, vocabulary, penalties, to);
  }
  static void fill_mask(const sampler& picker, std::span<const token> text, sample_plan& planned) {
    picker.fill_mask(text, planned);
  }
  static token finish(sampler& picker, const sample_plan& planned, const outcome& found) {
    return picker.finish(planned, found);
  }
  static void forget_plans(sampler& picker) { picker.planned_ = 0; }
  static sample_rule next_rule(const sampler& picker, int vocabulary) { return picker.rule_for(0, vocabulary); }

  static token_logprobs score(sampler& picker, const sample_plan& planned, const outcome& found, token id) {
    if (found.logprobs.empty()) return picker.host_.score(found.logits, id, planned.top_logprobs);
    return {id, found.logprobs[0].logit, {found.logprobs.begin() + 1, found.logprobs.end()}};
  }
};

}  // namespace tgraph
