#pragma once

#include <tgraph/text/chat_format.hpp>

#include <xgrammar/matcher.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Follows an answer through a grammar. The answer starts where the first text that it sees ends, and a copy starts
/// anew, so each request has its own.
class grammar_mask {
 public:
  grammar_mask(xgrammar::CompiledGrammar grammar, std::optional<chat_format> format)
      : grammar_(std::move(grammar)), format_(std::move(format)) {}
  grammar_mask(const grammar_mask& other) : grammar_mask(other.grammar_, other.format_) {}
  grammar_mask& operator=(const grammar_mask&) = delete;
  ~grammar_mask() = default;

  void operator()(std::span<const token> text, std::span<std::uint32_t> allowed) {
    if (!matcher_ || text.size() < start_) begin(text);
    const std::span<const token> answer = text.subspan(start_);
    const std::size_t common = std::ranges::mismatch(accepted_, answer).in1 - accepted_.begin();
    if (common < accepted_.size()) matcher_->Rollback(static_cast<int>(accepted_.size() - common));
    accepted_.resize(common);
    for (const token id : answer.subspan(common)) {
      // Only a draft can be refused, and then nothing is picked after it.
      if (id >= grammar_.GetTokenizerInfo().GetVocabSize() || matcher_->IsTerminated() || !matcher_->AcceptToken(id))
        return;
      accepted_.push_back(id);
    }
    if (matcher_->IsTerminated()) return;

    auto words = static_cast<std::int64_t>(bits_.size());
    DLTensor bits{bits_.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
    matcher_->FillNextTokenBitmask(&bits);
    // XGrammar may set the bits past its last token, and a model's vocabulary is often padded.
    const int in_last_word = grammar_.GetTokenizerInfo().GetVocabSize() % 32;
    if (in_last_word != 0) bits_.back() &= (1U << in_last_word) - 1;
    for (std::size_t i = 0; i < allowed.size(); ++i) allowed[i] &= i < bits_.size() ? bits_[i] : 0;
  }

 private:
  void begin(std::span<const token> prompt) {
    matcher_.emplace(grammar_);
    start_ = prompt.size();
    accepted_.clear();
    bits_.resize(xgrammar::GetBitmaskSize(grammar_.GetTokenizerInfo().GetVocabSize()));
    if (format_ && format_->opens_reasoning(prompt))
      matcher_->AcceptString(std::string(format_->syntax().reasoning_start));
  }

  xgrammar::CompiledGrammar grammar_;
  std::optional<chat_format> format_;
  std::optional<xgrammar::GrammarMatcher> matcher_;
  std::size_t start_ = 0;
  std::vector<token> accepted_;
  std::vector<std::uint32_t> bits_;
};

}  // namespace tgraph::detail
