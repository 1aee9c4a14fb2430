#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/error.hpp>
#include <tgraph/cache/sequence_table.hpp>
#include <tgraph/sampling/sampler.hpp>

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
  tgraph::sampler* sampler = nullptr;
  std::span<const float> fed{};
  std::span<float> hidden{};
  std::span<float> taps{};
  bool is_on_device = false;  ///< Of the embeddings.
  int length_before = 0;
  bool has_picked_enough = false;
};

/// Cuts input into steps. It allocates only when constructed.
class scheduler {
 public:
  using callback = std::function<void(int, int, std::span<const float>)>;
  using pick_callback = std::function<bool(int, int, token)>;

  explicit scheduler(std::unique_ptr<backend> back_end)
      : backend_(std::move(back_end)),
        info_(backend_->report.model),
        table_(*backend_),
        rows_(info_.batch),
        outputs_(info_.logit_rows),
        output_owners_(info_.logit_rows) {
    requests_.reserve(info_.sequences);
  }

  backend& back_end() { return *backend_; }
  sequence_table& sequences() { return table_; }

  /// Another step would overwrite the logits that a callback has yet to get.
  void check_not_feeding() const {
    require(!is_feeding_, "a callback cannot feed or truncate a sequence of its model");
  }

  void start_feed() {
    check_not_feeding();
    requests_.clear();
  }

  void add(request wanted) {
    for (const request& other : requests_)
      require(other.slot != wanted.slot, "a sequence can have only one input in a feed");
    check(wanted);
    wanted.is_on_device = !wanted.embeddings.empty() && backend_->is_on_device(wanted.embeddings.data());
    wanted.length_before = table_.length(wanted.slot);
    requests_.push_back(wanted);
  }

  /// Runs what was added. False if `keep_going` stopped it.
  bool feed(const callback& each, const std::function<bool()>& keep_going = {}) {
    return run_steps(info_.logit_rows, keep_going, [&] { give_logits(each); });
  }

  void feed_on_device(const callback& each) {
    run_steps(most_samples, {}, [&] {
      backend_->sample(begin_step(), {}, std::span(outcomes_).first(output_count_));
      end_step();
      for (int i = 0; each && i < output_count_; ++i)
        each(output_owners_[i], rows_[outputs_[i]].index, outcomes_[i].logits);
    });
  }

  /// Runs what was added, and passes on a token for each output.
  void sample(const pick_callback& each) {
    for (const request& one : requests_)
      require(one.outputs == 0 || one.sampler != nullptr, "an input with outputs to sample needs a sampler");
    run_steps(most_samples, {}, [&] { give_tokens(each); });
  }

  /// Whether `queue_steps` can serve this sampler.
  bool can_queue(const sampler& picker) const {
    return info_.fed_size == 0 && info_.vocabulary <= backend_->token_limit &&
           backend_->can_queue(picker.plan(0, info_.vocabulary));
  }

  /// Feeds `first` to a sequence that is all cached, and then each token that is picked, until `count` have been or
  /// `each` says no. A step starts before the last one's token is known, so one that `each` refuses is fed too.
  void queue_steps(int slot, token first, sampler& picker, int count, const std::function<bool(token)>& each) {
    const int room = table_.room_with_same_rope(slot);
    if (count <= room) return queue_cached_steps(slot, first, picker, count, each);

    // The token that changes the rope factors takes more than one step.
    bool goes_on = true;
    const auto pass_on = [&](token id) { return goes_on = each(first = id); };
    if (room > 0) queue_cached_steps(slot, first, picker, room, std::cref(pass_on));
    if (!goes_on) return;
    start_feed();
    add({.slot = slot, .tokens = {&first, 1}, .sampler = &picker});
    sample([&](int /*input*/, int /*index*/, token id) { return pass_on(id); });
    if (goes_on && count > room + 1) queue_cached_steps(slot, first, picker, count - room - 1, each);
  }

  plan_report profile(int slot, int tokens) {
    constexpr int repeats = 20;
    require(tokens >= 1 && tokens <= info_.batch, "a step has from 1 to ", info_.batch, " tokens, not ", tokens);
    const std::vector<token> any(tokens);
    const int before = table_.length(slot);
    start_feed();
    const std::vector<float> zeros(any.size() * info_.fed_size);
    add({.slot = slot, .tokens = any, .fed = zeros});
    feed({});
    for (int i = 0; i < tokens; ++i) (rows_[i] = table_.row(slot, before + i)).earlier = i;
    count_later(std::span(rows_).first(tokens));
    outputs_[0] = tokens - 1;

    plan_report report = backend_->report;
    std::vector<stage_report>& stages = tokens <= most_decode_tokens ? report.stages : report.prompt_stages;
    try {
      for (int i = 0; i < repeats; ++i)
        backend_->time_stages({std::span(rows_).first(tokens), {outputs_.data(), 1}}, stages);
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
  void queue_cached_steps(int slot, token first, sampler& picker, int count, const std::function<bool(token)>& each) {
    start_feed();
    add({slot, {&first, 1}});
    const auto enqueue = [&](token id, int later) {
      table_.append(slot, {&id, 1}, 1, {});
      table_.take_cell(slot);
      const sample_rule rule = picker.plan(later, info_.vocabulary);
      backend_->enqueue(table_.row(slot, table_.length(slot) - 1), rule);
      ++backend_->counts.steps;
      return rule;
    };
    while_feeding([&] {
      sample_rule newest = enqueue(first, 0);
      for (bool goes_on = true; goes_on && count > 0;) {
        const sample_rule awaited = newest;
        if (--count > 0) newest = enqueue(last_pick, 1);
        const token id = backend_->await(awaited);
        require(id != no_token, "cannot pick a token: a logit is NaN, or none is a finite number");
        if (count > 0) table_.replace_last(slot, id);
        goes_on = each(picker.finish(awaited, {id}));
      }
      backend_->await(newest);
    });
  }

  std::size_t count_of(const request& one) const {
    return one.embeddings.empty() ? one.tokens.size() : one.embeddings.size() / info_.embedding_size;
  }

  void check_room(std::span<float> room, std::size_t each, std::size_t count, const char* what) const {
    if (room.empty()) return;
    require(room.size() % each == 0 && room.size() <= count * each, "room for ", room.size(),
            " values does not suit the ", what, " of up to ", count, " tokens, which have ", each, " each");
    require(!backend_->is_on_device(room.data()), "the room for ", what, " must be in host memory");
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
    require(count <= static_cast<std::size_t>(info_.context - length), error_kind::context_full, length + count,
            " tokens do not fit the context of ", info_.context, "; shorten the input or open a longer context");
    require(one.positions.empty() || one.positions.size() == count, "there are ", one.positions.size(),
            " positions for ", count, " tokens");
    require(one.fed.size() == count * info_.fed_size, "this model takes a fed vector of ", info_.fed_size,
            " values with each token, but there are ", one.fed.size(), " for ", count, " tokens");
    require(one.hidden.empty() || info_.hidden_size > 0, "hidden states need a model loaded with options::hidden");
    require(one.taps.empty() || info_.tap_size > 0, "the values of taps need a model whose architecture is tapped");
    check_room(one.hidden, info_.hidden_size, count, "hidden states");
    check_room(one.taps, info_.tap_size, count, "taps");
    require(one.fed.empty() || !backend_->is_on_device(one.fed.data()), "fed vectors must be in host memory");
    require(one.outputs >= 0 && std::cmp_less_equal(one.outputs, count), "cannot give the logits of the last ",
            one.outputs, " of ", count, " tokens");
    for (const position& each : one.positions)
      for (const int axis : each)
        require(axis >= 0 && axis <= 1 << 30, "the position ", axis, " is not from 0 to 2^30");
    const int limit = backend_->token_limit;
    for (const token id : one.tokens)
      require(id >= 0 && id < limit, "token id ", id, " is out of range: the vocabulary has ", limit, " entries");
  }

  /// Takes as many tokens as fit, in order. False if there are none left.
  bool fill_step(int most_outputs) {
    row_count_ = output_count_ = 0;
    int embedded = 0;
    std::span<float> room = backend_->embeddings;
    int segments = 0;
    for (const request& one : requests_) {
      const int length = table_.length(one.slot);
      if (table_.cached(one.slot) < length && ++segments > most_segments) break;
      for (int index = table_.cached(one.slot); index < length; ++index) {
        const bool is_output = index >= length - one.outputs;
        step_row row = table_.row(one.slot, index);
        row.earlier = index - table_.cached(one.slot);
        if (row_count_ == info_.batch || (is_output && output_count_ == most_outputs) ||
            (row.token == no_token && !one.is_on_device && room.empty()))
          return true;
        if (row.token == no_token) {
          const std::size_t size = info_.embedding_size;
          const float* values = one.embeddings.data() + (index - one.length_before) * size;
          if (!one.is_on_device) {
            values = static_cast<float*>(std::memcpy(room.data(), values, size * sizeof(float)));
            room = room.subspan(size);
          }
          backend_->embedding_rows[embedded] = values;
          row.token = ~embedded++;
        }
        if (const std::size_t size = info_.fed_size; size > 0)
          std::memcpy(&backend_->fed[row_count_ * size], &one.fed[(index - one.length_before) * size],
                      size * sizeof(float));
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

  /// Takes back the requests' tokens if `action` throws.
  void while_feeding(std::invocable auto action) {
    is_feeding_ = true;
    try {
      action();
    } catch (...) {
      is_feeding_ = false;
      for (const request& one : requests_) table_.shorten(one.slot, one.length_before);
      throw;
    }
    is_feeding_ = false;
  }

  bool run_steps(int most_outputs, const std::function<bool()>& keep_going, std::invocable auto run_step) {
    for (const request& one : requests_) table_.append(one.slot, one.tokens, count_of(one), one.positions);
    bool is_done = false;
    while_feeding([&] {
      while (!(is_done = !fill_step(most_outputs)) && (!keep_going || keep_going())) run_step();
    });
    for (const request& one : requests_) table_.shorten(one.slot, greater(one.length_before, table_.cached(one.slot)));
    return is_done;
  }

  step begin_step() {
    const std::span rows = std::span(rows_).first(row_count_);
    count_later(rows);
    for (const step_row& row : rows) table_.take_cell(row.sequence);
    return {rows, std::span(outputs_).first(output_count_)};
  }

  void end_step() {
    ++backend_->counts.steps;
    hand_out(backend_->hidden, info_.hidden_size, &request::hidden);
    hand_out(backend_->taps, info_.tap_size, &request::taps);
  }

  /// The rows are in the order of the requests.
  void hand_out(std::span<const float> results, std::size_t size, std::span<float> request::* room) {
    const request* owner = requests_.data();
    for (int i = 0; size > 0 && i < row_count_; ++i) {
      while (owner->slot != rows_[i].sequence) ++owner;
      const std::size_t from_end = (table_.length(owner->slot) - rows_[i].index) * size;
      if (from_end <= (owner->*room).size())
        std::memcpy((owner->*room).last(from_end).data(), &results[i * size], size * sizeof(float));
    }
  }

  void give_logits(const callback& each) {
    const std::span<const float> logits = backend_->run(begin_step());
    end_step();
    const std::size_t vocabulary = info_.vocabulary;
    for (int i = 0; each && i < output_count_; ++i)
      each(output_owners_[i], rows_[outputs_[i]].index, logits.subspan(i * vocabulary, vocabulary));
  }

  void give_tokens(const pick_callback& each) {
    const auto owner_of = [&](int output) -> request& { return requests_[output_owners_[output]]; };
    for (int i = 0; i < output_count_; ++i) {
      int later = 0;
      for (int other = 0; other < i; ++other) later += owner_of(other).sampler == owner_of(i).sampler ? 1 : 0;
      samples_[i] = owner_of(i).sampler->plan(later, info_.vocabulary);
    }
    backend_->sample(begin_step(), std::span(samples_).first(output_count_), std::span(outcomes_).first(output_count_));
    end_step();
    for (int i = 0; i < output_count_; ++i) {
      request& owner = owner_of(i);
      if (owner.has_picked_enough) continue;
      const token id = owner.sampler->finish(samples_[i], outcomes_[i]);
      owner.has_picked_enough = each && !each(output_owners_[i], rows_[outputs_[i]].index, id);
    }
  }

  std::unique_ptr<backend> backend_;
  const model_info& info_;
  sequence_table table_;
  std::vector<request> requests_;
  bool is_feeding_ = false;

  std::vector<step_row> rows_;
  int row_count_ = 0;
  std::vector<int> outputs_;
  std::vector<int> output_owners_;
  int output_count_ = 0;
  sample_rule samples_[most_samples] = {};
  outcome outcomes_[most_samples];
};

TGRAPH_COMPILED_ONCE void feed_alone(scheduler& steps, const request& only, const scheduler::callback& each);

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/runtime/scheduler.ipp>
#endif
