#pragma once

#include <tgraph/sampling/sampling_options.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tgraph {

namespace detail {
struct grammar_vocabulary;
}

struct tool_choice {
  std::string name{};          ///< Of the tool that must be called. Empty: any of them.
  bool allows_several = true;  ///< Calls in one answer.
  std::string or_schema{};     ///< If it is not empty, JSON of this schema may stand in place of the calls.
};

/// Makes masks for `sampling_options` that hold an answer to a grammar, and end it when that is complete. A mask serves
/// any number of requests. Copies are cheap, and any number of threads may use one.
///
///     options.sampling.mask = tgraph::grammar_compiler(format).json_schema(R"({"enum": ["yes", "no"]})");
class grammar_compiler {
 public:
  static constexpr std::size_t most_bytes = 1 << 20;  ///< Of a grammar's source.

  /// For continuing a text.
  explicit grammar_compiler(const tokenizer& words);

  /// For answers in a chat. If its template has reasoning, that may come first, and is free, unless a regular
  /// expression or GBNF spells out the marker that ends it.
  explicit grammar_compiler(const chat_format& format);

  /// Throws, with the keyword's name, if it cannot be enforced.
  mask_callback json_schema(std::string_view schema) const;

  /// The whole answer must match.
  mask_callback regex(std::string_view pattern) const;

  /// Its first rule is `root`.
  mask_callback gbnf(std::string_view grammar) const;

  /// The answer is a call, with arguments that its tool's schema allows. `tools` are as in `chat_options`.
  mask_callback tool_calls(std::span<const std::string> tools, const tool_choice& choice = {}) const;

 private:
  std::shared_ptr<detail::grammar_vocabulary> vocabulary_;
};

}  // namespace tgraph
