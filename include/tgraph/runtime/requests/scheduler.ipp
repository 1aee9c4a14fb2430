#pragma once

#include <tgraph/base/clock.hpp>
#include <tgraph/runtime/requests/lookup_drafts.hpp>
#include <tgraph/runtime/requests/scheduler.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::detail {

TGRAPH_COMPILED_ONCE scheduler::scheduler(model& loaded)
    : model_(loaded),
      feeder_(model_access::feeder_of(loaded)),
      table_(feeder_.sequences()),
      info_(loaded.info()),
      requests_(table_, info_),
      oldest_{step_builder(info_), std::vector<active_request*>(info_.logit_rows)},
      newest_{step_builder(info_), std::vector<active_request*>(info_.logit_rows)} {
  require(info_.fed_size == 0, "this model takes a fed vector with each token, so it cannot generate by itself");
  require(info_.pooling == pooling::none, "this model gives embeddings, so it cannot generate");
  if (info_.draft != draft::mtp && info_.draft != draft::model) return;
  require(loaded.drafter() != nullptr,
          "the model was loaded to take drafts from another, but model::set_drafter gave it no head");
  model* markov_head = loaded.drafter()->drafter();
  requests_.drafts.emplace(model_access::feeder_of(*loaded.drafter()),
                           markov_head != nullptr ? &model_access::feeder_of(*markov_head) : nullptr,
                           feeder_.back_end());
}

TGRAPH_COMPILED_ONCE scheduler::~scheduler() {
  std::ranges::fill(oldest_.owners, nullptr);
  if (oldest_.ticket != none) guarded([&] { finish(oldest_); });
  for (active_request& job : requests_.running) requests_.release(job);
}

TGRAPH_COMPILED_ONCE void scheduler::prepare(active_request& job) const {
  const generation_options& options = job.given.options;
  require(options.max_tokens >= 0, "max_tokens must be 0 or more, but is ", options.max_tokens);
  require(options.top_logprobs >= 0 && options.top_logprobs <= most_top_logprobs, "top_logprobs must be from 0 to ",
          most_top_logprobs, ", but is ", options.top_logprobs);
  require(options.stop_strings.empty(), "stop strings need a tokenizer; use tgraph::engine or tgraph::generator");
  require(!job.text().empty(), "the prompt is empty");
  require(std::cmp_less_equal(job.text().size(), info_.context), error_kind::context_full, "the prompt's ",
          job.text().size(), " tokens do not fit the context of ", info_.context,
          "; shorten the prompt or open a longer context");
  feeder_.check_tokens(job.text());
  table_.check_scales(options.adapter_scales);
  for (const token id : options.prompt_logprobs ? std::span(job.text()).subspan(1) : std::span<token>())
    require(id < info_.vocabulary, "token id ", id, " has no logit, and so no log-probability");
  for (const int boundary : job.given.boundaries)
    require(boundary >= 0 && boundary <= job.length(), "the boundary ", boundary, " is not within the prompt's ",
            job.length(), " tokens");
  std::erase_if(job.given.boundaries, [&](int boundary) { return boundary == 0 || boundary == job.length(); });

  const int room = info_.context - job.length();
  job.left = lesser(options.max_tokens, room);
  job.answer.reason = options.max_tokens <= room ? stop_reason::token_limit : stop_reason::context_full;
  job.answer.prompt_tokens = job.length();
  job.can_queue = info_.draft == draft::none && !feeder_.back_end().look_up &&
                  info_.vocabulary <= feeder_.back_end().token_limit && !options.sampling.changes_logits() &&
                  !options.logprobs && !options.prompt_logprobs &&
                  feeder_.back_end().can_queue(sampler_access::next_rule(job.picker, info_.vocabulary));
}

TGRAPH_COMPILED_ONCE std::span<event> scheduler::step(request_list& submitted, std::span<const request_id> cancelled) {
  feeder_.claim(this);
  // Room for all that this step and a queued one can report, so that no event is ever lost.
  const std::size_t most = events_.size() + 2 * oldest_.owners.size() + submitted.size() + requests_.waiting.size() +
                           requests_.running.size();
  for (std::vector<event>* each : {&events_, &polled_})
    if (each->capacity() < most) each->reserve(2 * most);

  requests_.waiting.splice(requests_.waiting.end(), submitted);
  guarded([&] {
    for (request_list* jobs : {&requests_.waiting, &requests_.running}) {
      if (cancelled.empty()) break;
      for (active_request& job : *jobs)
        if (std::ranges::binary_search(cancelled, job.id)) job.end(stop_reason::cancelled);
      retire(*jobs);
    }
    advance();
  });
  if (requests_.running.empty() && oldest_.ticket != none) finish_queued_step();
  polled_.clear();
  std::swap(polled_, events_);
  return polled_;
}

TGRAPH_COMPILED_ONCE void scheduler::finish_queued_step() {
  guarded([&] { finish(oldest_); });
}

/// What no one request is to blame for ends all that are running.
void scheduler::guarded(std::invocable auto action) noexcept {
  feeder_.is_busy = true;
  try {
    action();
  } catch (...) {
    for (active_request& job : requests_.running) job.fail_with(std::current_exception());
    oldest_.ticket = newest_.ticket = none;
    requests_.has_failed = true;
    table_.evict_all();
  }
  retire(requests_.running);
  requests_.has_failed = feeder_.is_busy = false;
  feeder_.queued = oldest_.ticket != none ? this : nullptr;
}

TGRAPH_COMPILED_ONCE void scheduler::advance() {
  const double started = info_.draft != draft::none ? microseconds_now() : 0;
  if (oldest_.ticket == none) {
    if (!choose_rows(false)) return;
    start(oldest_);
  }
  const bool looks_ahead = oldest_.ticket != none && can_look_ahead() && choose_rows(true);
  if (looks_ahead) start(newest_);
  finish(oldest_);
  if (looks_ahead) std::swap(oldest_, newest_);
  if (info_.draft != draft::none) learn_from_drafts(started);
}

TGRAPH_COMPILED_ONCE void scheduler::learn_from_drafts(double started) {
  if (requests_.drafts) requests_.drafts->settle(requests_.running, table_);
  int tokens = 0;
  int drafts = 0;
  bool is_typical = true;
  for (const active_request& job : requests_.running) {
    lengths_.note_drafts(job.drafts, job.accepted);
    tokens += 1 + job.accepted;
    drafts = greater(drafts, job.drafts);
    is_typical = is_typical && job.rows == 1 + job.drafts && job.answer.tokens.size() > 1;
  }
  if (is_typical)
    lengths_.note_step(drafts, 1.0 * tokens / static_cast<double>(requests_.running.size()),
                       microseconds_now() - started);
}

/// A token that changes the rope factors takes more than one step, so it cannot be pending.
TGRAPH_COMPILED_ONCE bool scheduler::can_look_ahead() const {
  const auto can_queue = [&](const active_request& job) {
    return job.can_queue && job.length() != info_.short_rope_limit;
  };
  return std::ranges::all_of(requests_.running, can_queue) && std::ranges::all_of(requests_.waiting, can_queue);
}

/// Sets each running request's `rows`. False if there are none.
TGRAPH_COMPILED_ONCE bool scheduler::choose_rows(bool is_ahead) {
  request_list& running = requests_.running;
  for (const active_request& job : running) {
    const token pending = last_pick + job.pending_pick;
    if (job.pending_pick != none && job.left > 1) table_.append(job.slot, {&pending, 1}, 1);
  }
  for (active_request& job : running) requests_.keep_boundary(job);
  requests_.admit(most_rows());
  for (active_request& job : running) {
    if (job.is_over || job.pending_pick != none || job.length() != job.answer.prompt_tokens) continue;
    job.attempt([&] {
      const generation_options& options = job.given.options;
      if (options.progress) options.progress(table_.cached(job.slot), job.length());
      if (options.keep_going && !options.keep_going()) job.end(stop_reason::cancelled);
    });
  }
  retire(running);
  if (info_.draft != draft::none) append_drafts();

  const auto rows_of = [](const active_request& job) { return job.rows; };
  for (share_out_rows(); table_.pages_lacking(running, rows_of) > 0; share_out_rows()) {
    if (is_ahead) {
      for (const active_request& job : running)
        if (job.pending_pick != none) table_.shorten(job.slot, job.length());
      return false;
    }
    requests_.set_aside_newest();
    retire(running);
  }
  return std::ranges::any_of(running, rows_of);
}

/// Drafts go into a request's sequence, but not into its text.
TGRAPH_COMPILED_ONCE void scheduler::append_drafts() {
  int spare = lesser(info_.batch, info_.logit_rows) - static_cast<int>(requests_.running.size());
  if (requests_.running.empty()) return;
  const int requests = static_cast<int>(requests_.running.size());
  const int most = lesser(info_.snapshots - 1, requests_.drafts ? requests_.drafts->most() : most_snapshots);
  const int quickest = lengths_.choose(requests, lesser(most, spare / requests));
  for (active_request& job : requests_.running) {
    job.accepted = 0;
    job.drafts = lesser(lesser(job.given.options.adapts_drafts ? quickest : most, job.left - 1), spare);
    // They must not make the text so long that earlier picks get other rope factors.
    if (job.length() <= info_.short_rope_limit) job.drafts = lesser(job.drafts, info_.short_rope_limit - job.length());
    if (requests_.is_reading(job)) job.drafts = 0;
    spare -= job.drafts = greater(job.drafts, 0);
  }
  if (requests_.drafts) requests_.drafts->append(requests_.running, table_);
  for (active_request& job : requests_.running) {
    if (job.drafts == 0) continue;
    if (info_.draft == draft::lookup) look_up_drafts(job.text(), job.drafts);
    const int known = table_.length(job.slot);
    job.drafts = job.length() - known;
    table_.append(job.slot, std::span(job.text()).last(job.drafts), job.drafts);
    job.text().resize(known);
  }
}

/// Requests that are answering wait for the whole step, so beside them prompts get only half a batch, and less as their
/// attention grows. Very many make the step long anyway, and then prompts may have three times their tokens.
TGRAPH_COMPILED_ONCE int scheduler::most_rows() const {
  constexpr int doubling_depth = 16384;  // Where a token's attention costs about as much as its matmuls.
  constexpr int tile = 256;              // The tokens that two blocks of a long matmul take together.
  int answering = 0;
  int depth = 0;
  for (const active_request& job : requests_.running) {
    if (requests_.is_reading(job)) {
      depth = greater(depth, table_.cached(job.slot));
    } else {
      answering += table_.uncached(job.slot);
    }
  }
  if (answering == 0) return info_.batch;
  const std::int64_t share = greater(info_.batch / 2, 3 * answering);
  const int for_prompts = 1 + static_cast<int>(share * doubling_depth / (doubling_depth + depth));
  return lesser(info_.batch,
                for_prompts > tile ? (answering + for_prompts + tile / 2) / tile * tile : answering + for_prompts);
}

TGRAPH_COMPILED_ONCE void scheduler::share_out_rows() {
  int rows = most_rows();
  int outputs = info_.logit_rows;
  for (const bool reads : {false, true})
    for (active_request& job : requests_.running) {
      if (requests_.is_reading(job) != reads) continue;
      job.rows = table_.uncached(job.slot);
      if (reads) job.rows = lesser(lesser(job.rows, rows), requests_.tokens_to_boundary(job));
      if (job.scores_prompt() || outputs == 0) job.rows = lesser(job.rows, outputs);
      rows -= job.rows;
      outputs -= reads && !job.scores_prompt() ? lesser(job.rows, 1) : job.rows;
    }
}

/// Prompts come last, so that the outputs of the others need not be moved.
void scheduler::in_row_order(std::invocable<active_request&> auto visit) {
  for (const bool is_prompt : {false, true})
    for (active_request& job : requests_.running)
      if (job.rows > 0 && (job.rows > 1 + job.drafts) == is_prompt) visit(job);
}

/// Runs a step, or queues it.
TGRAPH_COMPILED_ONCE void scheduler::start(batch& next) {
  backend& back_end = feeder_.back_end();
  next.step.clear();
  bool can_queue = true;
  for (active_request& job : requests_.running) {
    can_queue = can_queue && job.can_queue;
    job.pending_pick = none;
    job.is_refuted = false;
  }
  in_row_order([&](active_request& job) { add_rows(next, job); });

  ++back_end.counts.steps;
  if (can_queue) {
    next.ticket = back_end.enqueue(next.step.step(), next.step.plans());
    return;
  }
  detail::step whole = next.step.step();
  next.has_masks = false;
  whole.finish_masks = [this, &next] { fill_masks(next); };
  back_end.sample(whole, next.step.plans(), next.step.outcomes());
  fill_masks(next);
  int row = 0;
  if (requests_.drafts)
    in_row_order([&](active_request& job) {
      job.attempt([&] { requests_.drafts->follow(job, table_.cached(job.slot) - job.rows, row); });
      row += job.rows;
    });
}

TGRAPH_COMPILED_ONCE void scheduler::fill_masks(batch& next) {
  if (std::exchange(next.has_masks, true)) return;
  for (int output = 0; output < next.step.outputs(); ++output) {
    active_request& job = *next.owners[output];
    const std::span<const token> text = table_.tokens(job.slot).first(next.step.output_row(output).index + 1);
    if (!job.is_over) job.attempt([&] { sampler_access::fill_mask(job.picker, text, next.step.plans()[output]); });
  }
}

TGRAPH_COMPILED_ONCE void scheduler::add_rows(batch& next, active_request& job) {
  const generation_options& options = job.given.options;
  job.answer.drafted_tokens += job.drafts;
  for (const step_row& row : next.step.add(table_, job.slot, job.rows)) {
    const bool picks = row.index >= job.length() - 1;
    if (!picks && !(job.scores_prompt() && row.index >= std::ssize(job.answer.prompt_logprobs))) continue;
    if (picks) job.pending_pick = next.step.outputs();
    next.owners[next.step.outputs()] = &job;
    sample_plan& plan = next.step.add_output(row);
    if (picks)
      job.attempt([&] {
        sampler_access::plan(job.picker, table_.tokens(job.slot).first(row.index + 1), info_.vocabulary,
                             feeder_.penalties(), plan);
      });
    if (!picks || job.is_over) plan = {sampler_access::next_rule(sampler(), info_.vocabulary)};
    plan.is_scored = !picks || options.logprobs;
    plan.scored = picks ? no_token : job.text()[row.index + 1];
    plan.top_logprobs = options.top_logprobs;
  }
}

TGRAPH_COMPILED_ONCE void scheduler::finish(batch& done) {
  if (done.ticket != none) feeder_.back_end().await(std::exchange(done.ticket, none), done.step.outcomes());
  for (int output = 0; output < done.step.outputs(); ++output) {
    active_request* job = done.owners[output];
    if (job == nullptr || job->is_over || job->is_refuted) continue;
    const sample_plan& plan = done.step.plans()[output];
    const outcome& found = done.step.outcomes()[output];
    job->attempt([&] {
      if (plan.scored == no_token) return take_pick(*job, done.step.output_row(output).index, plan, found);
      job->answer.prompt_logprobs.push_back(sampler_access::score(job->picker, plan, found, plan.scored));
      job->is_over = job->left == 0 && !job->scores_prompt();
    });
  }
}

/// What follows a pick in its sequence is a draft, a pending token that a queued step has already fed, or nothing.
TGRAPH_COMPILED_ONCE void scheduler::take_pick(active_request& job, int index, const sample_plan& plan,
                                               const outcome& found) {
  const token id = sampler_access::finish(job.picker, plan, found);
  feeder_.check_tokens({&id, 1});
  const token next = index + 1 < table_.length(job.slot) ? table_.tokens(job.slot)[index + 1] : no_token;
  job.text().push_back(id);
  if (is_pending(next)) {
    table_.replace(job.slot, index + 1, id);
  } else if (next == id) {
    ++job.answer.accepted_tokens;
    ++job.accepted;
  } else {
    job.pending_pick = none;
    job.is_refuted = true;
    sampler_access::forget_plans(job.picker);
    table_.shorten(job.slot, index + 1);
    if (job.left > 1) table_.append(job.slot, {&id, 1}, 1);
  }

  if (std::ranges::count(job.given.options.stop_tokens, id) > 0) return job.end(stop_reason::stop_token);
  event picked{job.id, id};
  if (plan.is_scored)
    job.answer.logprobs.push_back(picked.logprobs = sampler_access::score(job.picker, plan, found, id));
  job.answer.tokens.push_back(id);
  deliver(job, std::move(picked));
  if (--job.left == 0) job.is_over = true;
}

TGRAPH_COMPILED_ONCE void scheduler::deliver(active_request& job, event happened) {
  event& own = events_.emplace_back(std::move(happened));
  if (job.given.on_event && !job.given.on_event(own)) job.end(stop_reason::cancelled);
}

/// Ends the requests that are over.
TGRAPH_COMPILED_ONCE void scheduler::retire(request_list& jobs) noexcept {
  jobs.remove_if([&](active_request& job) {
    if (!job.is_over) return false;
    for (batch* each : {&oldest_, &newest_}) std::ranges::replace(each->owners, &job, nullptr);
    if (job.slot != none) table_.shorten(job.slot, lesser(table_.length(job.slot), job.length()));
    requests_.release(job);
    job.attempt([&] { deliver(job, {.request = job.id, .answer = std::move(job.answer), .failure = job.failure}); });
    if (job.failure) events_.back().answer->reason = stop_reason::failed;
    events_.back().failure = job.failure;
    return true;
  });
}

}  // namespace tgraph::detail
