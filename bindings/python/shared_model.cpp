#include "shared_model.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace bindings {

/// The use of the model, if a thread gets it within a moment and `is_needless` does not hold by then.
class shared_model::turn {
 public:
  turn(shared_model& owner, std::predicate auto is_needless) : owner_(owner) {
    std::unique_lock lock(owner.mutex_);
    owner.has_changed_.wait_for(lock, std::chrono::milliseconds(50),
                                [&] { return !owner.is_in_use_ || is_needless(); });
    is_held_ = !is_needless() && !std::exchange(owner.is_in_use_, true);
  }
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;

  ~turn() {
    const std::scoped_lock lock(owner_.mutex_);
    if (!is_held_) return;
    owner_.is_in_use_ = false;
    owner_.has_changed_.notify_all();
  }

  explicit operator bool() const { return is_held_; }

 private:
  shared_model& owner_;
  bool is_held_;
};

tgraph::request_id shared_model::submit(full_request wanted) {
  tgraph::request prepared = prepare(std::move(wanted));
  const std::scoped_lock lock(mutex_);
  const tgraph::request_id id = engine.token_engine::submit(std::move(prepared));
  queues_[id];
  return id;
}

void shared_model::step() {
  const std::span events = engine.poll();
  const std::scoped_lock lock(mutex_);
  for (tgraph::event& next : events)
    if (const auto queue = queues_.find(next.request); queue != queues_.end()) queue->second.push_back(std::move(next));
}

std::vector<tgraph::event> shared_model::take(tgraph::request_id id, const std::function<void()>& check) {
  const auto has_come = [&] { return !queues_.contains(id) || !queues_[id].empty(); };
  for (;; check()) {
    if (const turn own(*this, has_come); own) step();
    const std::scoped_lock lock(mutex_);
    tgraph::require(queues_.contains(id), "the request has ended, or was interrupted");
    if (!has_come()) continue;
    std::vector<tgraph::event> events = std::exchange(queues_[id], {});
    if (events.back().answer) queues_.erase(id);
    return events;
  }
}

void shared_model::abandon(tgraph::request_id id) {
  const std::scoped_lock lock(mutex_);
  if (queues_.erase(id) > 0) engine.cancel(id);
}

std::vector<float> shared_model::feed(const std::vector<tgraph::token>& tokens, bool wants_taps,
                                      const std::function<void()>& check) {
  const tgraph::model_info& info = model.info();
  tgraph::require(!wants_taps || info.tap_size > 0, "the model was loaded without taps=True");
  tgraph::require(std::cmp_less_equal(tokens.size(), info.context), tgraph::error_kind::context_full, tokens.size(),
                  " tokens do not fit the context of ", info.context);
  for (;; check()) {
    const turn own(*this, [] { return false; });
    if (!own) continue;
    for (; engine.load().running > 0; check()) step();  // They may hold all the sequences, or all the cache.
    std::vector<float> values(tokens.size() * (wants_taps ? info.tap_size : info.vocabulary));
    tgraph::sequence text = model.start();
    tgraph::input all{.target = &text, .tokens = tokens, .outputs = wants_taps ? 0 : static_cast<int>(tokens.size())};
    if (wants_taps) all.taps = values;
    const auto keep = [&](int /*input*/, int index, std::span<const float> logits) {
      std::ranges::copy(logits, values.begin() + std::ssize(logits) * index);
    };
    model.feed(all, keep, [&] { return check(), true; });
    return values;
  }
}

}  // namespace bindings
