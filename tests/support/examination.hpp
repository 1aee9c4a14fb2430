#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "support/logits.hpp"
#include "support/random.hpp"

namespace tgraph::testing {

/// Feeds random tokens to several sequences of a model, and compares its logits with an oracle's.
class examination {
 public:
  /// The logits after each of a sequence's tokens.
  using oracle = std::function<rows(std::span<const token>)>;

  /// Token ids are below `vocabulary`.
  examination(model loaded, int vocabulary, oracle expect)
      : model_(std::move(loaded)), vocabulary_(vocabulary), expect_(std::move(expect)) {}

  /// Gives each sequence its count of tokens that it has not seen there before, all in one feed.
  void feed(const std::vector<int>& counts) {
    std::vector<std::vector<token>> fresh;
    std::vector<input> inputs;
    std::vector<std::size_t> owners;
    while (texts_.size() < counts.size()) texts_.push_back({model_.start()});
    const int outputs =
        std::max(1, model_.info().logit_rows / static_cast<int>(counts.size()));  // More would end a step.
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      fresh.push_back(random_tokens(counts[i], vocabulary_, ++seed_));
      inputs.push_back({&texts_[i].own, fresh.back(), std::min(counts[i], outputs)});
      owners.push_back(i);
    }
    model_.feed(inputs, [&](int which, int index, std::span<const float> got) {
      texts_[owners[which]].seen[index].assign(got.begin(), got.end());
    });
  }

  void withdraw(int which, int count) {
    judge(texts_[which]);
    texts_[which].own.truncate(size(which) - count);
  }

  /// Ends a sequence, and starts another in its place.
  void replace(int which) {
    judge(texts_[which]);
    texts_.erase(texts_.begin() + which);
    texts_.insert(texts_.begin() + which, {model_.start()});
  }

  void add_fork_of(int which) { texts_.push_back({texts_[which].own.fork()}); }

  /// The worst NMSE since the last call. It is infinite if there were no logits.
  double error() {
    for (text& each : texts_) judge(each);
    const double worst = std::exchange(worst_, -1);
    return worst < 0 ? infinitely_wrong : worst;
  }

  int size(int which) const { return texts_[which].own.size(); }
  step_counts counts() const { return model_.counts(); }

 private:
  struct text {
    sequence own;
    observed seen{};
  };

  void judge(text& one) {
    if (!one.seen.empty())
      worst_ = std::max(worst_, worst_nmse(std::exchange(one.seen, {}), expect_(one.own.tokens())));
  }

  model model_;
  int vocabulary_;
  oracle expect_;
  std::vector<text> texts_;
  std::uint64_t seed_ = 0;
  double worst_ = -1;
};

}  // namespace tgraph::testing
