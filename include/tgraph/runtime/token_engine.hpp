#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/runtime/request.hpp>
#include <tgraph/runtime/requests/scheduler.hpp>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace tgraph {

/// Answers many requests at once, up to the model's `options::sequences`, and needs no tokenizer. Any thread may call
/// `submit`, `cancel`, `wait` and `load`. One thread calls `poll`, which is a use of the model. Requests that are left
/// when it is destroyed get no more events.
class token_engine {
 public:
  explicit token_engine(model& loaded) : scheduler_(loaded) {}

  /// Throws if the request could never run.
  request_id submit(request wanted) {
    detail::request_list one;
    detail::active_request& job = one.emplace_back(std::move(wanted));
    scheduler_.prepare(job);
    const std::scoped_lock lock(mutex_);
    job.id = submitted_count_++;
    submitted_.splice(submitted_.end(), one);
    has_work_.notify_all();
    return job.id;
  }

  /// The request ends in the next `poll`, unless it already has.
  void cancel(request_id id) {
    const std::scoped_lock lock(mutex_);
    if (id < submitted_count_) cancelled_.push_back(id);
  }

  /// Runs one step, if there are requests, and returns what happened. That is valid until the next call. A request that
  /// fails says so in its last event. If this throws, nothing has happened.
  std::span<event> poll() {
    {
      const std::scoped_lock lock(mutex_);
      taken_cancelled_.insert(taken_cancelled_.end(), cancelled_.begin(), cancelled_.end());
      cancelled_.clear();
      taken_.splice(taken_.end(), submitted_);
    }
    std::ranges::sort(taken_cancelled_);
    const std::span<event> events = scheduler_.step(taken_, taken_cancelled_);
    taken_cancelled_.clear();
    const std::scoped_lock lock(mutex_);
    ended_count_ += std::ranges::count(events, no_token, &event::id);
    load_ = scheduler_.load();
    return events;
  }

  /// Whether `poll` has work. If not, this waits so long for a request.
  bool wait(std::chrono::milliseconds most = {}) {
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return ended_count_ < submitted_count_; };
    return has_work() || has_work_.wait_for(lock, most, has_work);
  }

  /// Requests that no `poll` has started count as waiting.
  engine_load load() {
    const std::scoped_lock lock(mutex_);
    return {load_.running, static_cast<int>(submitted_count_ - ended_count_) - load_.running, load_.cache_tokens};
  }

 private:
  detail::scheduler scheduler_;
  detail::request_list taken_;
  std::vector<request_id> taken_cancelled_;

  std::mutex mutex_;  ///< For what follows.
  std::condition_variable has_work_;
  detail::request_list submitted_;
  std::vector<request_id> cancelled_;
  request_id submitted_count_ = 0;
  request_id ended_count_ = 0;
  engine_load load_;
};

}  // namespace tgraph
