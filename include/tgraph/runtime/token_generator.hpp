#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/runtime/head_drafts.hpp>
#include <tgraph/runtime/lookup_drafts.hpp>
#include <tgraph/runtime/model.hpp>
#include <tgraph/sampling/sampler.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tgraph {

struct generation_options {
  sampling_options sampling = sampling_options();    // With braces, g++ 12 warns in callers' code.
  int max_tokens = std::numeric_limits<int>::max();  ///< The most tokens in one answer.
  std::vector<token> stop_tokens{};                  ///< Beside a tokenizer's own.
  bool drafts_on_host = false;                       ///< `sampling_options::on_host`, for the drafts of `draft::mtp`.
  std::function<bool()>
      keep_going{};  ///< Asked before each step of a prompt, and false cancels. What was done is kept.
};

enum class stop_reason {
  stop_token,    ///< The model ended its text.
  token_limit,   ///< `max_tokens` were generated.
  context_full,  ///< The prompt and the answer fill the model's context.
  cancelled,     ///< The callback or `keep_going` returned false.
};

struct generation {
  std::string text;           ///< All that the callback was given. Empty without a tokenizer.
  std::vector<token> tokens;  ///< Without the stop token.
  stop_reason reason = stop_reason::stop_token;
  int prompt_tokens = 0;
  int cached_tokens = 0;    ///< How many of the prompt's tokens were already in the cache.
  int drafted_tokens = 0;   ///< How many drafts the model checked.
  int accepted_tokens = 0;  ///< How many of those it would have picked itself.
};

/// Receives each token of an answer, and returns false to stop generating. It must not use the model.
using token_callback = std::function<bool(token)>;

/// Continues prompts of token ids, with drafts if the model was loaded with `options::draft`. It holds one of the
/// model's sequences, and so runs only the part of each prompt that differs from what it saw last.
///
/// Every token of an answer is the sampler's pick from the model's own logits. A draft only lets the step that makes
/// one pick make the next too, so drafts change neither the distribution nor which random number a token gets.
class token_generator {
 public:
  explicit token_generator(model& loaded, generation_options given = {})
      : model_(loaded), options_(std::move(given)), sampler_(options_.sampling), sequence_(loaded.start()) {
    require(options_.max_tokens >= 0, "max_tokens must be 0 or more, but is ", options_.max_tokens);
    text_.reserve(info().context);
    if (info().draft != draft::mtp) return;
    require(loaded.drafter() != nullptr,
            "the model was loaded with draft::mtp, but model::set_drafter gave it no head");
    head_.emplace(*loaded.drafter(), info(), options_.sampling, options_.drafts_on_host);
  }

  generation complete(std::span<const token> prompt, const token_callback& on_token = {}) {
    require(!prompt.empty(), "the prompt is empty");
    require(std::cmp_less_equal(prompt.size(), info().context), error_kind::context_full, "the prompt's ",
            prompt.size(), " tokens do not fit the context of ", info().context,
            "; shorten the prompt or open a longer context");
    text_.assign(prompt.begin(), prompt.end());

    // The last token always runs, because its logits are needed.
    const auto reusable = prompt.first(prompt.size() - 1);
    rewind(static_cast<int>(std::ranges::mismatch(reusable, sequence_.tokens()).in1 - reusable.begin()));

    const int room = info().context - length();
    progress answer{.on_token = on_token, .left = std::min(options_.max_tokens, room)};
    answer.result.reason = options_.max_tokens <= room ? stop_reason::token_limit : stop_reason::context_full;
    answer.result.prompt_tokens = length();
    answer.result.cached_tokens = steps().sequences().cached(sequence_.slot_);
    answer.result.tokens.reserve(answer.left);

    while (may_read_on(answer) && length() - sequence_.size() > info().batch) feed(info().batch, 0, {});
    while (answer.left > 0) {
      step(answer);
      if (answer.left > 0 && info().draft == draft::none && steps().can_queue(sampler_))
        steps().queue_steps(sequence_.slot_, text_.back(), sampler_, answer.left,
                            [&](token id) { return deliver(id, answer); });
    }
    return std::move(answer.result);
  }

 private:
  struct progress {
    const token_callback& on_token;
    int left;  ///< Tokens that the answer may still have.
    generation result{};
    int place = 0;  ///< In the text, of the last pick.
    token last = no_token;
  };

  const model_info& info() const { return model_.info(); }
  detail::scheduler& steps() { return *sequence_.scheduler_; }
  int length() const { return static_cast<int>(text_.size()); }

  void rewind(int tokens) { sequence_.truncate(head_ ? head_->rewind(tokens) : tokens); }

  bool may_read_on(progress& answer) const {
    if (answer.left > 0 && options_.keep_going && !options_.keep_going()) {
      answer.result.reason = stop_reason::cancelled;
      answer.left = 0;
    }
    return answer.left > 0;
  }

  /// Feeds the text's next tokens.
  void feed(int count, int outputs, const pick_callback& each) {
    const input next{.target = &sequence_,
                     .tokens = std::span(text_).subspan(sequence_.size(), count),
                     .outputs = outputs,
                     .sampler = &sampler_,
                     .hidden = head_ ? head_->room_for(count, text_) : std::span<float>()};
    model_.sample(next, each);
    if (head_) head_->keep(count);
  }

  void append_drafts(int left) {
    // Drafts must not make the text so long that earlier picks get other rope factors.
    if (length() <= info().short_rope_limit) left = std::min(left, info().short_rope_limit - length() + 1);
    const int count = std::min({info().snapshots, info().batch, left}) - 1;
    if (count == 0 || length() - sequence_.size() > 1) return;
    if (head_) head_->append(text_, count, picks_);
    if (info().draft == draft::lookup) detail::look_up_drafts(text_, count);
  }

  /// Feeds the rest of the text and some drafts, and picks tokens until one differs from its draft.
  void step(progress& answer) {
    const int known = length();
    append_drafts(answer.left);
    answer.result.drafted_tokens += length() - known;
    feed(length() - sequence_.size(), 1 + length() - known, [&](int /*input*/, int index, token id) {
      answer.place = index + 1;
      answer.last = id;
      const bool was_drafted = answer.place < length() && text_[answer.place] == id;
      answer.result.accepted_tokens += was_drafted ? 1 : 0;
      return deliver(id, answer) && was_drafted;
    });
    rewind(answer.place);
    text_.resize(answer.place);
    text_.push_back(answer.last);
  }

  /// False if the answer ends here.
  bool deliver(token id, progress& answer) {
    ++picks_;
    const bool is_stop = std::ranges::find(options_.stop_tokens, id) != options_.stop_tokens.end();
    if (!is_stop) answer.result.tokens.push_back(id);
    if (!is_stop && (!answer.on_token || answer.on_token(id))) return --answer.left > 0;
    answer.result.reason = is_stop ? stop_reason::stop_token : stop_reason::cancelled;
    answer.left = 0;
    return false;
  }

  model model_;
  generation_options options_;
  sampler sampler_;
  sequence sequence_;
  std::optional<detail::head_drafts> head_;
  std::vector<token> text_;  ///< The prompt, the answer so far, and during a step its drafts.
  std::uint64_t picks_ = 0;
};

}  // namespace tgraph
