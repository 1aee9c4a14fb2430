#pragma once

#include <tgraph/error.hpp>
#include <tgraph/runtime/engine.hpp>
#include <tgraph/runtime/sequence_table.hpp>

#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// A `tgraph::input`, with its sequence's slot.
struct request {
  int slot;
  std::span<const token> tokens;
  std::span<const float> embeddings{};
  std::span<const position> positions{};
  int outputs = 1;
  int length_before = 0;
};

/// Cuts input into steps. It allocates only when constructed.
class scheduler {
 public:
  using callback = std::function<void(int, int, std::span<const float>)>;

  explicit scheduler(std::unique_ptr<engine> back_end)
      : engine_(std::move(back_end)), info_(engine_->report.model), table_(*engine_), rows_(info_.batch) {
    requests_.reserve(info_.sequences);
  }

  const engine& back_end() const { return *engine_; }
  sequence_table& sequences() { return table_; }

  /// Another step would overwrite the logits that a callback has yet to get.
  void check_not_feeding() const {
    require(!is_feeding_, "a logits callback cannot feed or truncate a sequence of its model");
  }

  void start_feed() {
    check_not_feeding();
    requests_.clear();
  }

  void add(request wanted) {
    for (const request& other : requests_)
      require(other.slot != wanted.slot, "a sequence can have only one input in a feed");
    check(wanted);
    wanted.length_before = table_.length(wanted.slot);
    requests_.push_back(wanted);
  }

  /// Runs what was added. False if `keep_going` stopped it.
  bool feed(const callback& each, const std::function<bool()>& keep_going = {}) {
    for (const request& one : requests_) table_.append(one.slot, one.tokens, count_of(one), one.positions);
    is_feeding_ = true;
    bool is_done = false;
    try {
      while (!(is_done = !fill_step()) && (!keep_going || keep_going())) run_step(each);
    } catch (...) {
      is_feeding_ = false;
      for (const request& one : requests_) table_.shorten(one.slot, one.length_before);
      throw;
    }
    is_feeding_ = false;
    for (const request& one : requests_) table_.shorten(one.slot, greater(one.length_before, table_.cached(one.slot)));
    return is_done;
  }

  plan_report profile(int slot, int tokens) {
    constexpr int repeats = 20;
    require(tokens >= 1 && tokens <= info_.batch, "a step has from 1 to ", info_.batch, " tokens, not ", tokens);
    const std::vector<token> any(tokens);
    const int before = table_.length(slot);
    start_feed();
    add({slot, any});
    feed({});
    for (int i = 0; i < tokens; ++i) (rows_[i] = table_.row(slot, before + i)).earlier = i;
    count_later(std::span(rows_).first(tokens));
    outputs_[0] = tokens - 1;

    plan_report report = engine_->report;
    std::vector<stage_report>& stages = tokens <= most_decode_tokens ? report.stages : report.prompt_stages;
    try {
      for (int i = 0; i < repeats; ++i) engine_->time_stages({std::span(rows_).first(tokens), {outputs_, 1}}, stages);
    } catch (...) {
      table_.shorten(slot, before);
      throw;
    }
    table_.shorten(slot, before);
    for (stage_report& stage : stages) {
      const int runs = repeats * greater(stage.repeats, 1);
      stage.microseconds /= runs;
      stage.waiting_microseconds /= runs;
    }
    return report;
  }

 private:
  std::size_t count_of(const request& one) const {
    return one.embeddings.empty() ? one.tokens.size() : one.embeddings.size() / info_.embedding_size;
  }

  void check(const request& one) const {
    if (!one.embeddings.empty()) {
      require(one.tokens.empty(), "an input has tokens or embeddings, but not both");
      require(info_.embedding_size > 0, "this model cannot take embeddings, as it looks tokens up in several tables");
      require(one.embeddings.size() % info_.embedding_size == 0, one.embeddings.size(),
              " values do not make embeddings of ", info_.embedding_size);
    }
    const std::size_t count = count_of(one);
    const int length = table_.length(one.slot);
    require(count > 0, "there are no tokens to feed");
    require(count <= static_cast<std::size_t>(info_.context - length), length + count,
            " tokens do not fit the context of ", info_.context, "; shorten the input or open a longer context");
    require(one.positions.empty() || one.positions.size() == count, "there are ", one.positions.size(),
            " positions for ", count, " tokens");
    require(one.outputs >= 0 && std::cmp_less_equal(one.outputs, count), "cannot give the logits of the last ",
            one.outputs, " of ", count, " tokens");
    for (const position& each : one.positions)
      for (const int axis : each)
        require(axis >= 0 && axis <= 1 << 30, "the position ", axis, " is not from 0 to 2^30");
    const int limit = engine_->token_limit;
    for (const token id : one.tokens)
      require(id >= 0 && id < limit, "token id ", id, " is out of range: the vocabulary has ", limit, " entries");
  }

  /// Takes as many tokens as fit, in order. False if there are none left.
  bool fill_step() {
    row_count_ = output_count_ = 0;
    std::size_t embedded = 0;
    int segments = 0;
    for (const request& one : requests_) {
      const int length = table_.length(one.slot);
      if (table_.cached(one.slot) < length && ++segments > most_segments) break;
      for (int index = table_.cached(one.slot); index < length; ++index) {
        const bool is_output = index >= length - one.outputs;
        step_row row = table_.row(one.slot, index);
        row.earlier = index - table_.cached(one.slot);
        if (row_count_ == info_.batch || (is_output && output_count_ == most_outputs) ||
            (row.token == no_token && embedded == engine_->embeddings.size()))
          return true;
        if (row.token == no_token) {
          const std::size_t size = info_.embedding_size;
          std::memcpy(&engine_->embeddings[embedded], &one.embeddings[(index - one.length_before) * size],
                      size * sizeof(float));
          row.token = ~static_cast<token>(embedded / size);
          embedded += size;
        }
        if (is_output) {
          output_owners_[output_count_] = static_cast<int>(&one - requests_.data());
          outputs_[output_count_++] = row_count_;
        }
        rows_[row_count_++] = row;
      }
    }
    return row_count_ > 0;
  }

  static void count_later(std::span<step_row> rows) {
    for (std::size_t i = rows.size() - 1; i-- > 0;) rows[i].later = rows[i + 1].earlier > 0 ? rows[i + 1].later + 1 : 0;
  }

  void run_step(const callback& each) {
    const std::span rows = std::span(rows_).first(row_count_);
    count_later(rows);
    for (const step_row& row : rows) table_.take_cell(row.sequence);
    const std::span<const float> logits = engine_->run({rows, std::span(outputs_).first(output_count_)});
    ++engine_->counts.steps;
    const std::size_t vocabulary = info_.vocabulary;
    for (int i = 0; each && i < output_count_; ++i)
      each(output_owners_[i], rows[outputs_[i]].index, logits.subspan(i * vocabulary, vocabulary));
  }

  std::unique_ptr<engine> engine_;
  const model_info& info_;
  sequence_table table_;
  std::vector<request> requests_;
  bool is_feeding_ = false;

  std::vector<step_row> rows_;
  int row_count_ = 0;
  int outputs_[most_outputs] = {};
  int output_owners_[most_outputs] = {};
  int output_count_ = 0;
};

template <int = 0> void feed_alone(scheduler& steps, const request& only, const scheduler::callback& each) {
  steps.start_feed();
  steps.add(only);
  steps.feed(each);
}
TGRAPH_PRECOMPILED(void feed_alone<>(scheduler&, const request&, const scheduler::callback&));

}  // namespace tgraph::detail
