#pragma once

#include <tgraph/runtime/model.hpp>

#include <vector>

#include "arguments.hpp"

namespace cli {

struct serving_figures {
  double tokens_per_second;          ///< Of the answers, over the whole time.
  std::vector<double> first_tokens;  ///< Seconds from each submission, sorted.
  std::vector<double> gaps;          ///< Seconds between an answer's tokens, sorted.
};

/// What `bench --requests` times: random prompts, of which a new one is submitted whenever another has been answered.
serving_figures serve_requests(tgraph::model& model, const arguments& arguments);

}  // namespace cli
