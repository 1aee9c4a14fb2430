#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/sampling/host_sampler.hpp>
#include <tgraph/sampling/sample_rule.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace tgraph {

/// How a token is chosen. The settings apply in the order given here. The default is greedy.
struct sampling_options {
  float temperature = 0;  ///< Divides the logits. 0: always take the likeliest token.
  int top_k = 0;          ///< Keeps the k likeliest tokens. 0: keeps all.
  float top_p = 1;        ///< Keeps the fewest likeliest tokens whose probabilities reach this sum.
  float min_p = 0;        ///< Keeps the tokens at least this fraction as likely as the likeliest.
  std::uint64_t seed = 0;
  /// Takes the place of the random choice. It gets what the settings above keep, likeliest first, and a temperature of
  /// 0 counts as 1.
  std::function<token(std::span<const candidate>)> choose{};
  int vocabulary = 0;    ///< Ids from this one on are never chosen. 0: no limit.
  bool on_host = false;  ///< Even where a GPU could sample. It changes only the speed.
};

namespace detail {
class scheduler;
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
  }

  /// Never picks a logit of -infinity. It throws if there is no other, or if one is NaN. Among equal logits the
  /// lowest id ranks first. It allocates only for a vocabulary larger than any before.
  token pick(std::span<const float> logits) {
    return finish(plan(0, static_cast<int>(logits.size())), {.logits = logits});
  }

  /// Each pick takes one random number. This makes the next take the one after the seed's first `picks`.
  void seek(std::uint64_t picks) { picks_ = picks; }

 private:
  friend class detail::scheduler;
  using weights = detail::token_weights;

  /// The sample that comes `later` picks after the next.
  detail::sample_rule plan(int later, int vocabulary) const {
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

  token finish(const detail::sample_rule& rule, const detail::outcome& found) {
    picks_ = rule.number + 1;
    if (found.id != no_token) return found.id;
    if (!rule.lists) return host_.pick(rule, found.logits.first(rule.vocabulary));
    shortlist_.assign(found.shortlist.begin(), found.shortlist.end());
    if (shortlist_.empty()) host_.list(rule, found.logits.first(rule.vocabulary), shortlist_);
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
  detail::host_sampler host_;
  std::vector<candidate> shortlist_;
};

}  // namespace tgraph
