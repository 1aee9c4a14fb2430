#pragma once

#include <tgraph/sampling/sample_rule.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace tgraph {

/// Gets the text so far, and a bit for each token: bit `id % 32` of word `id / 32`. All are set, and it clears those of
/// the tokens that must not come next. The text may end in drafts, which a later call no longer has.
using mask_callback = std::function<void(std::span<const token> text, std::span<std::uint32_t> allowed)>;

/// How a token is chosen. The penalties, the bias and the mask apply first, and then the others in the order given
/// here. The default is greedy.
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

  float repetition_penalty =
      1;                        ///< Divides the positive logits of the text's tokens, and multiplies the negative ones.
  float presence_penalty = 0;   ///< Is taken from the logit of each token that the answer has.
  float frequency_penalty = 0;  ///< Likewise, for each time that it has it.
  int penalty_window = 0;       ///< The penalties see only so many of the last tokens. 0: all.
  std::vector<candidate> logit_bias{};  ///< Added to those tokens' logits. -infinity bans a token.
  mask_callback mask{};

  bool penalises_answer() const { return presence_penalty != 0 || frequency_penalty != 0; }
  bool changes_logits() const { return repetition_penalty != 1 || penalises_answer() || !logit_bias.empty() || mask; }
};

/// How likely the model itself found a token, before any setting changed that. These are natural logarithms.
struct token_logprobs {
  token id = no_token;
  float logprob = 0;
  std::vector<candidate> top{};  ///< The likeliest tokens in its place, with log-probabilities as their logits.
};

}  // namespace tgraph
