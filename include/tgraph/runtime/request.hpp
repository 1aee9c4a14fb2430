#pragma once

#include <tgraph/sampling/sampling_options.hpp>

#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace tgraph {

struct generation_options {
  sampling_options sampling = sampling_options();    // With braces, g++ 12 warns in callers' code.
  int max_tokens = std::numeric_limits<int>::max();  ///< The most tokens in one answer.
  std::vector<token> stop_tokens{};                  ///< Beside a tokenizer's own.
  bool drafts_on_host = false;                       ///< `sampling_options::on_host`, for the drafts of `draft::mtp`.
  /// Asked before each step of a prompt, and false cancels. What was done is kept.
  std::function<bool()> keep_going{};

  std::vector<std::string> stop_strings{};  ///< The text ends before the first of them. They need a tokenizer.
  bool logprobs = false;                    ///< Gives those of the answer's tokens.
  bool prompt_logprobs = false;             ///< And of the prompt's, which is then computed whole.
  int top_logprobs = 0;                     ///< With each of those, so many of the likeliest tokens, up to 20.
  bool shares_cache = true;                 ///< False: it reuses no prefix, and leaves none behind.
};

enum class stop_reason {
  stop_token,    ///< The model ended its text.
  token_limit,   ///< `max_tokens` were generated.
  context_full,  ///< The prompt and the answer fill the model's context.
  cancelled,     ///< By `cancel`, or a callback that returned false.
  stop_string,
  failed,  ///< See `event::failure`.
};

struct generation {
  std::string text;           ///< All that the callback was given. Empty without a tokenizer.
  std::vector<token> tokens;  ///< Without the stop token.
  stop_reason reason = stop_reason::stop_token;
  int prompt_tokens = 0;
  int cached_tokens = 0;    ///< How many of the prompt's tokens were already in the cache.
  int drafted_tokens = 0;   ///< How many drafts the model checked.
  int accepted_tokens = 0;  ///< How many of those it would have picked itself.
  std::vector<token_logprobs> logprobs{};
  std::vector<token_logprobs> prompt_logprobs{};  ///< From the second token on.
};

/// An engine numbers its requests from 0, as they are submitted.
using request_id = std::uint64_t;

/// A token of an answer, or its end. Each request gets exactly one end, which is its last event.
struct event {
  request_id request = 0;
  token id = no_token;                 ///< `no_token` at the end.
  std::string text{};                  ///< What this adds, in whole UTF-8 characters. Empty without a tokenizer.
  token_logprobs logprobs{};           ///< If they were asked for.
  std::optional<generation> answer{};  ///< At the end: all of it.
  std::exception_ptr failure{};        ///< At the end, if that is why.
};

struct request {
  std::vector<token> prompt;
  generation_options options = generation_options();
  /// Lengths of the prompt's beginnings that later prompts are likely to share, such as its turns. A recurrent or
  /// sliding-window model keeps its state there.
  std::vector<int> boundaries{};
  std::uint64_t first_pick = 0;  ///< As for `sampler::seek`.
  /// Sees each event within `poll`, before the next token is picked. False cancels. It must not use the model.
  std::function<bool(event&)> on_event{};
};

}  // namespace tgraph
