#pragma once

#include <tgraph/error.hpp>
#include <tgraph/runtime/engine.hpp>

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Cuts input into steps, and hands out sequence slots and cache pages. It allocates only when constructed.
class scheduler {
 public:
  using callback = std::function<void(int, std::span<const float>)>;

  explicit scheduler(std::unique_ptr<engine> back_end)
      : engine_(std::move(back_end)),
        info_(engine_->report.model),
        pages_each_(divide_up(info_.context, page_positions)),
        slots_(info_.sequences),
        tokens_(static_cast<std::size_t>(info_.sequences) * info_.context),
        page_tables_(static_cast<std::size_t>(info_.sequences) * pages_each_),
        free_pages_(page_tables_.size()),
        free_count_(static_cast<int>(free_pages_.size())),
        rows_(info_.batch),
        outputs_(most_outputs) {
    for (int i = 0; i < free_count_; ++i) free_pages_[i] = free_count_ - 1 - i;
  }

  const engine& back_end() const { return *engine_; }

  int open() {
    for (int slot = 0; slot < info_.sequences; ++slot)
      if (!std::exchange(slots_[slot].is_open, true)) return slot;
    fail("all ", info_.sequences, " sequences are in use; destroy one, or raise options::sequences");
  }

  void close(int slot) noexcept {
    shorten(slot, 0);
    slots_[slot].is_open = false;
  }

  std::span<const token> tokens(int slot) const { return std::span(tokens_).subspan(start_of(slot), length(slot)); }

  void truncate(int slot, int wanted) {
    check_not_feeding();
    require(wanted >= 0 && wanted <= length(slot), "cannot truncate a sequence of ", length(slot), " tokens to ",
            wanted);
    shorten(slot, wanted);
  }

  std::span<const float> feed(int slot, std::span<const token> input, const callback* each) {
    check_not_feeding();
    check(slot, input);
    const int before = length(slot);
    try {
      is_feeding_ = true;
      const std::span<const float> logits = feed_in_steps(slot, input, each);
      is_feeding_ = false;
      return logits;
    } catch (...) {
      is_feeding_ = false;
      shorten(slot, before);
      throw;
    }
  }

  plan_report profile(int slot) {
    constexpr int repeats = 20;
    const token any = 0;
    feed(slot, {&any, 1}, nullptr);
    plan_report report = engine_->report;
    try {
      for (int i = 0; i < repeats; ++i) engine_->time_stages({std::span(rows_).first(1), std::span(outputs_).first(1)}, report.stages);
    } catch (...) {
      shorten(slot, length(slot) - 1);
      throw;
    }
    shorten(slot, length(slot) - 1);
    for (stage_report& stage : report.stages) {
      const int runs = repeats * (stage.section == "layer" ? info_.layers : 1);
      stage.microseconds /= runs;
      stage.waiting_microseconds /= runs;
    }
    return report;
  }

 private:
  struct slot_state {
    bool is_open = false;
    int length = 0;
    int pages = 0;
  };

  int length(int slot) const { return slots_[slot].length; }
  std::size_t start_of(int slot) const { return static_cast<std::size_t>(slot) * info_.context; }

  /// Another step would overwrite the logits that a callback has yet to get.
  void check_not_feeding() const {
    require(!is_feeding_, "a logits callback cannot feed or truncate a sequence of its model");
  }

  void check(int slot, std::span<const token> input) const {
    require(!input.empty(), "there are no tokens to feed");
    require(input.size() <= static_cast<std::size_t>(info_.context - length(slot)), length(slot) + input.size(),
            " tokens do not fit the context of ", info_.context, "; shorten the input or open a longer context");
    const int limit = engine_->token_limit;
    for (const token id : input)
      require(id >= 0 && id < limit, "token id ", id, " is out of range: the vocabulary has ", limit, " entries");
  }

  std::span<const float> feed_in_steps(int slot, std::span<const token> input, const callback* each) {
    const std::size_t most = each != nullptr ? lesser(info_.batch, most_outputs) : info_.batch;
    const std::size_t vocabulary = info_.vocabulary;
    std::span<const float> logits;
    while (!input.empty()) {
      const int first = length(slot);
      const int count = static_cast<int>(lesser(most, input.size()));
      for (int i = 0; i < count; ++i) rows_[i] = append(slot, input[i]);
      input = input.subspan(count);

      const int wanted = each != nullptr ? count : int{input.empty()};
      for (int i = 0; i < wanted; ++i) outputs_[i] = count - wanted + i;
      logits = engine_->run({std::span(rows_).first(count), std::span(outputs_).first(wanted)});
      ++engine_->counts.steps;
      for (int i = 0; each != nullptr && i < count; ++i) (*each)(first + i, logits.subspan(i * vocabulary, vocabulary));
    }
    return logits;
  }

  step_row append(int slot, token id) {
    slot_state& state = slots_[slot];
    if (state.length == state.pages * page_positions) {
      const int entry = slot * pages_each_ + state.pages;
      engine_->map_page(entry, free_pages_[free_count_ - 1]);
      page_tables_[entry] = free_pages_[--free_count_];
      ++state.pages;
    }
    const int index = state.length++;
    tokens_[start_of(slot) + index] = id;
    return {id, slot, index, {index, index, index, 0}};
  }

  void shorten(int slot, int wanted) noexcept {
    slot_state& state = slots_[slot];
    state.length = wanted;
    while (state.pages > divide_up(wanted, page_positions))
      free_pages_[free_count_++] = page_tables_[slot * pages_each_ + --state.pages];
  }

  std::unique_ptr<engine> engine_;
  const model_info& info_;
  int pages_each_;
  std::vector<slot_state> slots_;
  std::vector<token> tokens_;
  std::vector<int> page_tables_;
  std::vector<int> free_pages_;
  int free_count_;
  std::vector<step_row> rows_;
  std::vector<int> outputs_;
  bool is_feeding_ = false;
};

}  // namespace tgraph::detail
