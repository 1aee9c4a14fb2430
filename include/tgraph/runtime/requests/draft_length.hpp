#pragma once

#include <tgraph/base/portability.hpp>
#include <tgraph/ops/recurrent.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace tgraph::detail {

/// Chooses how many drafts a step checks, by how often they have been right and how long such steps have taken. Both
/// drift, so it tries other lengths too, but loses only a small share of the time to that.
class draft_length {
 public:
  static constexpr double share_for_trials = 0.02;

  /// For a step of so many requests.
  int choose(int requests, int most) {
    if (const int load = lesser<int>(std::bit_width(static_cast<unsigned>(requests)), loads - 1);
        std::exchange(load_, load) != load)
      trial_steps_ = 0;
    most_ = most;
    if (trial_steps_ > 0) return lesser(tried_, most);
    const int usual = best();
    if (allowance_ < 0 && time_of(usual) > 0) return usual;
    tried_ = time_of(usual) > 0 ? stalest(usual) : usual;
    trial_steps_ = steps_a_trial;
    return tried_;
  }

  /// A request's first `accepted` drafts were right, and the next one, if there was any, was wrong.
  void note_drafts(int drafted, int accepted) {
    for (int place = 0; place < lesser(accepted + 1, drafted); ++place) {
      chances& own = places_[place];
      own = {memory * own.right + (place < accepted ? 1 : 0), memory * own.tried + 1};
    }
  }

  /// A step with no prompt in it has made and checked so many drafts for each request, and given each so many `tokens`.
  void note_step(int drafts, double tokens, double time) {
    const int usual = best();
    const bool is_trial = drafts != usual && time_of(usual) > 0;
    allowance_ += is_trial ? lesser(0.0, tokens / rate_of(usual) - time) : share_for_trials * time;
    allowance_ = lesser(allowance_, time);

    // Interruptions only ever add, and so does a first step of its kind.
    timing& own = timings_[load_][drafts];
    const bool starts_afresh = own.time == 0 || (is_trial && trial_steps_ == steps_a_trial);
    own = {starts_afresh || time < own.time ? time : own.time + (lesser(time, 2 * own.time) - own.time) / 8, ++clock_};
    trial_steps_ = greater(trial_steps_ - 1, 0);
  }

 private:
  static constexpr int loads = 10;
  static constexpr int steps_a_trial = 3;  // A GPU launches the first, captures the second, and replays the third.
  static constexpr double memory = 0.97;
  static constexpr std::array lengths{0, 1, 2, 3, 5, 7, 11, 15};

  struct chances {
    double right = 0;
    double tried = 0;
  };

  struct timing {
    double time = 0;
    std::int64_t when = 0;
  };

  double time_of(int drafts) const { return timings_[load_][drafts].time; }

  /// Tokens for each unit of time. A place that has seldom been reached counts as the one before it.
  double rate_of(int drafts) const {
    double tokens = 1;
    double reached = 1;
    double chance = 0.5;
    for (int place = 0; place < drafts; ++place) {
      chance = (places_[place].right + chance) / (places_[place].tried + 1);
      tokens += reached *= chance;
    }
    return time_of(drafts) > 0 ? tokens / time_of(drafts) : 0;
  }

  int best() const {
    int found = 0;
    for (const int each : lengths)
      if (rate_of(lesser(each, most_)) > rate_of(found)) found = lesser(each, most_);
    return found;
  }

  /// Of the lengths that are worth a look: none, the neighbours, and all that there is room for.
  int stalest(int usual) const {
    const auto longer = std::ranges::upper_bound(lengths, usual);
    const auto shorter = std::ranges::lower_bound(lengths, usual);
    int found = usual;
    for (const int each : {usual == 0 ? 3 : most_, longer == lengths.end() ? usual : *longer, 0,
                           shorter == lengths.begin() ? usual : shorter[-1]})
      if (timings_[load_][lesser(each, most_)].when < timings_[load_][found].when) found = lesser(each, most_);
    return found;
  }

  timing timings_[loads][most_snapshots] = {};
  chances places_[most_snapshots] = {};
  std::int64_t clock_ = 0;
  double allowance_ = 0;  ///< The time that trials may still lose.
  int load_ = 0;
  int most_ = 0;
  int tried_ = 0;
  int trial_steps_ = 0;
};

}  // namespace tgraph::detail
