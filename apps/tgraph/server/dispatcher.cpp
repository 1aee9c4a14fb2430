#include "dispatcher.hpp"

#include <utility>

#include "api_error.hpp"

namespace cli::server {

void mailbox::put(delivery next) {
  {
    const std::scoped_lock lock(mutex_);
    if (!next.event.answer && std::exchange(has_had_token_, true) && !wants_tokens_) return;
    waiting_.push_back(std::move(next));
  }
  has_mail_.notify_one();
}

std::vector<delivery> mailbox::take(clock::duration patience) {
  std::unique_lock lock(mutex_);
  has_mail_.wait_for(lock, patience, [this] { return !waiting_.empty(); });
  return std::exchange(waiting_, {});
}

dispatcher::dispatcher(tgraph::engine& engine, int sequences, std::function<void()> check,
                       std::function<void(std::exception_ptr)> on_failure)
    : engine_(engine), most_requests_(sequences + most_waiting) {
  thread_ =
      std::jthread([this, check = std::move(check), on_failure = std::move(on_failure)](const std::stop_token& stop) {
        try {
          while (!stop.stop_requested()) {
            if (!engine_.wait(std::chrono::milliseconds(100))) continue;
            const std::span events = engine_.poll();
            check();
            sort(events);
          }
        } catch (...) {
          on_failure(std::current_exception());
        }
      });
}

std::vector<tgraph::request_id> dispatcher::submit(std::vector<tgraph::request> requests,
                                                   const std::shared_ptr<mailbox>& to) {
  std::vector<tgraph::request_id> ids;
  ids.reserve(requests.size());
  const std::scoped_lock lock(mutex_);
  if (routes_.size() + requests.size() > most_requests_)
    throw api_error(429, "the server has too many requests waiting; try again shortly", {}, "rate_limit_exceeded");
  try {
    for (tgraph::request& each : requests) {
      ids.push_back(engine_.submit(std::move(each)));
      routes_[ids.back()] = {to, static_cast<int>(ids.size()) - 1};
    }
  } catch (...) {
    for (const tgraph::request_id id : ids) engine_.cancel(id);
    throw;
  }
  return ids;
}

void dispatcher::sort(std::span<tgraph::event> events) {
  const clock::time_point now = clock::now();
  const std::scoped_lock lock(mutex_);
  for (tgraph::event& next : events) {
    const bool is_end = next.answer.has_value();
    if (!is_end || next.answer->reason == tgraph::stop_reason::stop_token) ++answer_tokens_;
    if (is_end && (next.answer->reason != tgraph::stop_reason::cancelled || !next.answer->tokens.empty()))
      prompt_tokens_ += next.answer->prompt_tokens - next.answer->cached_tokens;
    const auto found = routes_.find(next.request);
    if (found == routes_.end()) continue;
    found->second.to->put({found->second.answer, std::move(next), now});
    if (is_end) routes_.erase(found);
  }
}

}  // namespace cli::server
