#pragma once

#include <tgraph/plan/options.hpp>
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
  bool drafts_on_host = false;  ///< `sampling_options::on_host`, for the drafts that a model makes.
  /// Asked before each step of a prompt, and false cancels. What was done is kept.
  std::function<bool()> keep_going{};

  std::vector<std::string> stop_strings{};  ///< The text ends before the first of them. They need a tokenizer.
  bool logprobs = false;                    ///< Gives those of the answer's tokens.
  bool prompt_logprobs = false;             ///< And of the prompt's, which is then computed whole.
  int top_logprobs = 0;                     ///< With each of those, so many of the likeliest tokens, up to 20.
  bool shares_cache = true;                 ///< False: it reuses no prefix, and leaves none behind.
  bool ignores_end = false;                 ///< The tokenizer's stop tokens do not end the answer.
  progress_callback progress{};             ///< Hears before each step of the prompt how many of its tokens are done.
  std::vector<float> adapter_scales{};      ///< One for each LoRA adapter, or none for `model_info::adapter_scales`.

  /// Steps check as many drafts as have proved quickest, or none. False: always `options::snapshots - 1`.
  bool adapts_drafts = true;
};

enum class stop_reason {
  stop_token,    ///< The model ended its text.
  token_limit,   ///< `max_tokens` were generated.
  context_full,  ///< The prompt and the answer fill the model's context.
  cancelled,     ///< By `cancel`, or a callback that returned false.
  stop_string,
  failed,  ///< See `event::failure`.
};

struct tool_call {
  std::string name;
  std::string arguments{};  ///< A JSON object. Empty: none.
  std::string id{};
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
  std::string stop_string{};                      ///< The one that ended it, if any did.
  std::string reasoning{};                        ///< If `chat_options` has it set apart from the text.
  std::vector<tool_call> tool_calls{};            ///< If `chat_options` has tools.
};

/// An engine numbers its requests from 0, as they are submitted.
using request_id = std::uint64_t;

/// A token of an answer, or its end. Each request gets exactly one end, which is its last event.
struct event {
  request_id request = 0;
  token id = no_token;                  ///< `no_token` at the end.
  std::string text{};                   ///< What this adds, in whole UTF-8 characters. Empty without a tokenizer.
  token_logprobs logprobs{};            ///< If they were asked for.
  std::optional<generation> answer{};   ///< At the end: all of it.
  std::exception_ptr failure{};         ///< At the end, if that is why.
  std::string reasoning{};              ///< What this adds to the answer's.
  std::vector<tool_call> tool_calls{};  ///< Those that this completes.
};

/// What an engine had to do after its last `poll`.
struct engine_load {
  int running = 0;
  int waiting = 0;
  std::int64_t cache_tokens = 0;  ///< In the pages that are in use, and not merely kept for reuse.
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
