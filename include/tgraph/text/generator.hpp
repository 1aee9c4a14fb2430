#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/runtime/token_generator.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <concepts>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace tgraph {

/// Receives text as it is generated, in whole UTF-8 characters. Made from a function of `std::string_view`
/// that returns either nothing, or a `bool` that is false to stop generating. It must not use the model.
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

/// Continues prompts, as a `token_generator` does, and turns the answer into text.
class generator {
 public:
  generator(model& model, tgraph::tokenizer tokenizer, generation_options options = {});

  /// Adds the start token if the model expects one. Spellings of special tokens stay text.
  generation complete(std::string_view prompt, const text_callback& on_text = {});

  generation complete(std::span<const token> prompt, const text_callback& on_text = {});

  /// With other settings for this answer, whose random numbers start at their seed.
  generation complete(std::string_view prompt, const generation_options& options, const text_callback& on_text);

 private:
  friend class conversation;
  static request request_for(std::span<const token> prompt, const generation_options& options,
                             const text_callback& on_text);
  generation run(request wanted, bool goes_on_picking) { return tokens_.run(std::move(wanted), goes_on_picking); }
  const model_info& info() const { return tokens_.model_.info(); }

  tgraph::tokenizer tokenizer_;
  generation_options options_;
  token_generator tokens_;
};

}  // namespace tgraph
