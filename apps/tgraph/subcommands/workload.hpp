#pragma once

#include <tgraph/runtime/model.hpp>

#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "arguments.hpp"

namespace cli {

class workload;

struct test {
  std::string name;
  int tokens;                    ///< That a run adds to each sequence.
  double (workload::*run)(int);  ///< Does so, and returns the seconds that it took.
};

/// What `bench` times. The cache is filled to the depth once, and every run starts from there.
class workload {
 public:
  /// A model whose sequences cannot be truncated so far keeps one of them at the depth, and `forks` the others from it.
  workload(tgraph::model& model, const arguments& arguments, bool forks);

  /// Tokens per second in each run after the warm-up, slowest first.
  std::vector<double> rates(const test& test);

  double read_prompt(int tokens) { return feed(tokens, tokens); }
  double decode(int tokens) { return feed(tokens, 1); }

  /// As `tgraph run` does, but without text.
  double generate(int tokens);

  /// The model's part of speculation when every draft is wrong: a step samples after several tokens, and keeps one.
  double verify(int tokens);

 private:
  std::vector<tgraph::token> random_tokens(std::size_t count);
  void go_back_to_depth();
  double feed(int tokens, int tokens_a_feed);

  tgraph::model* model_;
  const arguments* arguments_;
  std::mt19937 random_;
  std::vector<tgraph::sequence> sequences_;
  std::optional<tgraph::sequence> original_;
  std::optional<tgraph::token_generator> generator_;
  std::vector<tgraph::token> prompt_;  ///< The generator's.
};

}  // namespace cli
