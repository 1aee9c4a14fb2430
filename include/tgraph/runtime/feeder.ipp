#pragma once

#include <tgraph/runtime/feeder.hpp>

#include <cstring>
#include <utility>

namespace tgraph::detail {

TGRAPH_COMPILED_ONCE feeder::feeder(std::unique_ptr<backend> back_end)
    : backend_(std::move(back_end)),
      info_(backend_->report.model),
      table_(*backend_),
      step_(info_),
      has_input_(table_.slots()),
      output_owners_(info_.logit_rows) {
  inputs_.reserve(info_.sequences);
}

TGRAPH_COMPILED_ONCE void feeder::start_feed() {
  claim();
  for (const slot_input& one : inputs_) has_input_[one.slot] = false;
  inputs_.clear();
}

TGRAPH_COMPILED_ONCE void feeder::add(slot_input wanted) {
  require(!has_input_[wanted.slot], "a sequence can have only one input in a feed");
  check(wanted);
  wanted.is_on_device = !wanted.embeddings.empty() && backend_->is_on_device(wanted.embeddings.data());
  wanted.length_before = table_.length(wanted.slot);
  inputs_.push_back(wanted);
  has_input_[wanted.slot] = true;
}

TGRAPH_COMPILED_ONCE std::size_t feeder::count_of(const slot_input& one) const {
  return one.embeddings.empty() ? one.tokens.size() : one.embeddings.size() / info_.embedding_size;
}

TGRAPH_COMPILED_ONCE void feeder::check_room(std::span<float> room, std::size_t each, std::size_t count,
                                             const char* what) const {
  if (room.empty()) return;
  require(room.size() % each == 0 && room.size() <= count * each, "room for ", room.size(),
          " values does not suit the ", what, " of up to ", count, " tokens, which have ", each, " each");
  require(!backend_->is_on_device(room.data()), "the room for ", what, " must be in host memory");
}

TGRAPH_COMPILED_ONCE void feeder::check(const slot_input& one) const {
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
  require(!info_.is_encoder || (length == 0 && one.outputs <= 1),
          "an encoder takes a whole text at once, and gives one vector for it; use an embedder");
  require(one.positions.empty() || one.positions.size() == count, "there are ", one.positions.size(), " positions for ",
          count, " tokens");
  const bool is_block = info_.block_size > 0 && one.outputs > 0;
  require(!is_block || (std::cmp_equal(count, one.outputs) && one.outputs <= info_.block_size), "a block has up to ",
          info_.block_size, " tokens, and logits for each");
  require(info_.block_size == 0 || inputs_.empty() || (inputs_[0].outputs > 0) == is_block,
          "blocks cannot share a feed with the tokens before them");
  require(one.fed.size() == (is_block ? 0 : count * info_.fed_size), "this model takes a fed vector of ",
          info_.fed_size, " values with each token, but there are ", one.fed.size(), " for ", count, " tokens");
  require(one.hidden.empty() || info_.hidden_size > 0, "hidden states need a model loaded with options::hidden");
  require(one.taps.empty() || info_.tap_size > 0, "the values of taps need a model that is tapped");
  check_room(one.hidden, info_.hidden_size, count, "hidden states");
  check_room(one.taps, info_.tap_size, count, "taps");
  require(one.fed.empty() || backend_->fed.empty() || !backend_->is_on_device(one.fed.data()),
          "fed vectors must be in host memory");
  require(one.outputs >= 0 && std::cmp_less_equal(one.outputs, count), "cannot give the logits of the last ",
          one.outputs, " of ", count, " tokens");
  for (const position& each : one.positions)
    for (const int axis : each) require(axis >= 0 && axis <= 1 << 30, "the position ", axis, " is not from 0 to 2^30");
  check_tokens(one.tokens);
}

TGRAPH_COMPILED_ONCE void feeder::check_tokens(std::span<const token> tokens) const {
  const int limit = backend_->token_limit;
  for (const token id : tokens)
    require(id >= 0 && id < limit, "token id ", id, " is out of range: the vocabulary has ", limit, " entries");
}

/// Before any step, since one that ran out of pages could not always be taken back.
TGRAPH_COMPILED_ONCE void feeder::check_pages() const {
  const int lacking = table_.pages_lacking(inputs_, [&](const slot_input& one) { return table_.uncached(one.slot); });
  require(lacking <= 0, error_kind::context_full, "the KV cache of ", info_.cache_tokens, " tokens is ",
          std::int64_t{lacking} * page_positions,
          " too small for this; destroy a sequence, or raise options::cache_tokens");
}

TGRAPH_COMPILED_ONCE bool feeder::has_work() const {
  for (const slot_input& one : inputs_)
    if (table_.uncached(one.slot) > 0) return true;
  return false;
}

/// Takes as many tokens as fit, in order.
TGRAPH_COMPILED_ONCE void feeder::fill_step(bool samples) {
  step_.clear();
  int embedded = 0;
  int segments = 0;
  std::span<float> room = backend_->embeddings;
  for (const slot_input& one : inputs_) {
    const int left = table_.uncached(one.slot);
    if (left == 0) continue;
    int count = lesser(lesser(left, info_.batch - step_.rows()),
                       greater(left - one.outputs, 0) + info_.logit_rows - step_.outputs());
    if (!one.embeddings.empty() && !one.is_on_device)
      count = lesser(count, greater(one.length_before - table_.cached(one.slot), 0) +
                                static_cast<int>(room.size() / info_.embedding_size));
    if (count == 0 || (count < left && (info_.is_encoder || (info_.block_size > 0 && one.outputs > 0))) ||
        ++segments > most_segments)
      return;

    const std::span rows = step_.add(table_, one.slot, count);
    pass_vectors(one, rows, embedded, room);
    for (const step_row& row : rows.last(greater(lesser(one.outputs - (left - count), count), 0))) {
      output_owners_[step_.outputs()] = static_cast<int>(&one - inputs_.data());
      sample_plan& plan = step_.add_output(row);
      if (!samples) continue;
      const std::span<const token> text = table_.tokens(one.slot).first(row.index + 1);
      sampler_access::plan(*one.sampler, text, info_.vocabulary, penalties_, plan);
      sampler_access::fill_mask(*one.sampler, text, plan);
    }
    if (count < left) return;
  }
}

TGRAPH_COMPILED_ONCE void feeder::pass_vectors(const slot_input& one, std::span<step_row> rows, int& embedded,
                                               std::span<float>& room) {
  for (step_row& row : rows) {
    const std::size_t in_input = row.index - one.length_before;
    if (row.token == no_token) {
      const std::size_t size = info_.embedding_size;
      const float* values = one.embeddings.data() + in_input * size;
      if (!one.is_on_device) {
        values = static_cast<float*>(std::memcpy(room.data(), values, size * sizeof(float)));
        room = room.subspan(size);
      }
      backend_->embedding_rows[embedded] = values;
      row.token = ~embedded++;
    }
  }
  if (const std::size_t size = info_.fed_size; !one.fed.empty())
    backend_->write_fed(step_.rows() - static_cast<int>(rows.size()),
                        one.fed.subspan((rows[0].index - one.length_before) * size, rows.size() * size));
}

/// The rows are in the order of the inputs.
TGRAPH_COMPILED_ONCE void feeder::hand_out(std::span<const float> results, std::size_t size,
                                           std::span<float> slot_input::* room) {
  const slot_input* owner = inputs_.data();
  const std::span rows = step_.step().rows;
  for (std::size_t i = 0; size > 0 && i < rows.size(); ++i) {
    while (owner->slot != rows[i].sequence) ++owner;
    const std::size_t from_end = (table_.length(owner->slot) - rows[i].index) * size;
    if (from_end <= (owner->*room).size())
      backend_->read_result(results.subspan(i * size, size), (owner->*room).last(from_end).data());
  }
}

TGRAPH_COMPILED_ONCE void feeder::end_step() {
  ++backend_->counts.steps;
  hand_out(backend_->hidden, info_.hidden_size, &slot_input::hidden);
  hand_out(backend_->taps, info_.tap_size, &slot_input::taps);
}

/// Takes back the inputs' tokens if anything throws.
bool feeder::run_steps(bool samples, const std::function<bool()>& keep_going, std::invocable auto run_step) {
  for (const slot_input& one : inputs_) table_.append(one.slot, one.tokens, count_of(one), one.positions);
  is_busy = true;
  try {
    check_pages();
    while (has_work() && (!keep_going || keep_going())) {
      for (const slot_input& one : inputs_)
        if (one.sampler != nullptr) sampler_access::forget_plans(*one.sampler);
      fill_step(samples);
      run_step();
    }
  } catch (...) {
    is_busy = false;
    for (const slot_input& one : inputs_) table_.shorten(one.slot, one.length_before);
    throw;
  }
  is_busy = false;
  const bool is_done = !has_work();
  for (const slot_input& one : inputs_) table_.shorten(one.slot, greater(one.length_before, table_.cached(one.slot)));
  return is_done;
}

TGRAPH_COMPILED_ONCE bool feeder::feed(const callback& each, const std::function<bool()>& keep_going) {
  return run_steps(false, keep_going, [&] {
    const std::span<const float> logits = backend_->run(step_.step());
    end_step();
    const std::size_t size = info_.vocabulary;
    for (int i = 0; each && i < step_.outputs(); ++i)
      each(output_owners_[i], step_.output_row(i).index, logits.subspan(i * size, size));
  });
}

TGRAPH_COMPILED_ONCE void feeder::feed_on_device(const callback& each) {
  run_steps(false, {}, [&] {
    backend_->sample(step_.step(), {}, step_.outcomes());
    end_step();
    for (int i = 0; each && i < step_.outputs(); ++i)
      each(output_owners_[i], step_.output_row(i).index, step_.outcomes()[i].logits);
  });
}

TGRAPH_COMPILED_ONCE void feeder::sample(const pick_callback& each) {
  for (const slot_input& one : inputs_)
    require(one.outputs == 0 || one.sampler != nullptr, "an input with outputs to sample needs a sampler");
  run_steps(true, {}, [&] {
    backend_->sample(step_.step(), step_.plans(), step_.outcomes());
    end_step();
    for (int i = 0; i < step_.outputs(); ++i) {
      slot_input& owner = inputs_[output_owners_[i]];
      if (owner.has_picked_enough) continue;
      const token id = sampler_access::finish(*owner.sampler, step_.plans()[i], step_.outcomes()[i]);
      owner.has_picked_enough = each && !each(output_owners_[i], step_.output_row(i).index, id);
    }
  });
}

TGRAPH_COMPILED_ONCE plan_report feeder::profile(int slot, int tokens) {
  constexpr int repeats = 20;
  require(tokens >= 1 && tokens <= info_.batch, "a step has from 1 to ", info_.batch, " tokens, not ", tokens);
  const std::vector<token> any(tokens);
  const std::vector<float> zeros(any.size() * info_.fed_size);
  plan_report report = backend_->report;
  const int before = table_.length(slot);
  start_feed();
  add({.slot = slot, .tokens = any, .fed = zeros});
  feed({});
  step_.clear();
  step_.add_output(step_.add_cached(table_, slot, tokens).back());

  std::vector<stage_report>& stages = tokens <= most_decode_tokens ? report.stages : report.prompt_stages;
  try {
    for (int i = 0; i < repeats; ++i) backend_->time_stages(step_.step(), stages);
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

}  // namespace tgraph::detail
