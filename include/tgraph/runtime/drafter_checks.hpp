#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/plan/report.hpp>

#include <cstdlib>

namespace tgraph::detail {

/// Throws unless `other` can draft for `own`.
inline void check_drafter(const model_info& own, const model_info& other) {
  constexpr int most_padding = 256;  // A family's sizes round their tables up differently.
  require(std::abs(other.vocabulary - own.vocabulary) <= most_padding && other.pooling == pooling::none,
          "the drafter has a vocabulary of ", other.vocabulary, ", but the model one of ", own.vocabulary);
  if (own.block_size > 0)
    return require(other.fed_size == own.vocabulary, "a Markov head must take ", own.vocabulary, " logits, not ",
                   other.fed_size);

  require(own.draft == draft::mtp || own.draft == draft::model,
          "only a model loaded with draft::mtp or draft::model takes a drafter");
  if (other.block_size > 0) {
    require(other.fed_size == own.tap_size, "the drafter takes taps of ", other.fed_size,
            " values, but the model's have ", own.tap_size, "; it was made for another model");
  } else if (other.fed_size > 0 || own.draft == draft::mtp) {
    require(other.fed_size == own.hidden_size && other.hidden_size == own.hidden_size,
            "a drafter must take and give hidden states of ", own.hidden_size, " values, not ", other.fed_size, " and ",
            other.hidden_size);
  }
  require(other.context >= own.context, "the drafter's context of ", other.context, " is shorter than the model's of ",
          own.context);
}

}  // namespace tgraph::detail
