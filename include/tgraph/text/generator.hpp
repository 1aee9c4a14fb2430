#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/runtime/sampler.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <concepts>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tgraph {

/// Receives text as it is generated, in whole UTF-8 characters. Made from a function of `std::string_view`
/// that returns either nothing, or a `bool` that is false to stop generating.
class text_callback {
 public:
  text_callback() = default;

  template <std::invocable<std::string_view> Function>
    requires(!std::same_as<Function, text_callback>)
  text_callback(Function function) {  // NOLINT(google-explicit-constructor)
    using result = std::invoke_result_t<Function&, std::string_view>;
    static_assert(std::is_void_v<result> || std::same_as<result, bool>,
                  "a text callback returns nothing, or a bool that is false to stop generating");
    if constexpr (std::is_void_v<result>) {
      function_ = [function = std::move(function)](std::string_view text) mutable { return function(text), true; };
    } else {
      function_ = std::move(function);
    }
  }

  bool operator()(std::string_view text) const { return !function_ || function_(text); }

 private:
  std::function<bool(std::string_view)> function_;
};

struct generation_options {
  sampling_options sampling{};
  int max_tokens = std::numeric_limits<int>::max();  ///< The most tokens in one answer.
  std::vector<token> stop_tokens{};                  ///< Beside the tokenizer's own.
};

enum class stop_reason {
  stop_token,    ///< The model ended its text.
  token_limit,   ///< `max_tokens` were generated.
  context_full,  ///< The prompt and the answer fill the model's context.
  cancelled,     ///< The callback returned false.
};

struct generation {
  std::string text;           ///< All that the callback was given.
  std::vector<token> tokens;  ///< Without the stop token.
  stop_reason reason = stop_reason::stop_token;
  int prompt_tokens = 0;
  int cached_tokens = 0;  ///< How many of the prompt's tokens were already in the cache.
};

/// Continues prompts. It holds one of the model's sequences, and so runs only the part of each prompt that
/// differs from what it saw last.
class generator {
 public:
  generator(model& model, tgraph::tokenizer tokenizer, generation_options options = {});

  /// Adds the start token if the model expects one. Spellings of special tokens stay text.
  generation complete(std::string_view prompt, const text_callback& on_text = {});

  generation complete(std::span<const token> prompt, const text_callback& on_text = {});

 private:
  friend class conversation;
  generation run(std::span<const token> prompt, std::span<const token> continued, const text_callback& on_text);

  tgraph::tokenizer tokenizer_;
  generation_options options_;
  sampler sampler_;
  sequence sequence_;
  int context_;
};

}  // namespace tgraph
