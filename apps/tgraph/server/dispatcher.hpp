#pragma once

#include <tgraph/text/engine.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

namespace cli::server {

using clock = std::chrono::steady_clock;

struct delivery {
  int answer;
  tgraph::event event;
  clock::time_point time;
};

/// Where the events of a job's requests wait for its thread.
class mailbox {
 public:
  /// A reply that is not streamed needs only the first token, for its timings.
  explicit mailbox(bool wants_tokens) : wants_tokens_(wants_tokens) {}

  void put(delivery next);

  /// All that have come, or none if none comes in time.
  std::vector<delivery> take(clock::duration patience);

 private:
  bool wants_tokens_;
  bool has_had_token_ = false;
  std::mutex mutex_;
  std::condition_variable has_mail_;
  std::vector<delivery> waiting_;
};

/// Polls an engine on a thread of its own, and sorts the events by job. Any thread may use it.
class dispatcher {
 public:
  static constexpr int most_waiting = 256;

  /// `check` runs after each step. What it or the engine throws ends the thread, and goes to `on_failure`.
  dispatcher(tgraph::engine& engine, int sequences, std::function<void()> check,
             std::function<void(std::exception_ptr)> on_failure);

  /// Submits all of them, or throws.
  std::vector<tgraph::request_id> submit(std::vector<tgraph::request> requests, const std::shared_ptr<mailbox>& to);

  std::int64_t prompt_tokens() const { return prompt_tokens_; }
  std::int64_t answer_tokens() const { return answer_tokens_; }

 private:
  struct route {
    std::shared_ptr<mailbox> to;
    int answer;
  };

  void sort(std::span<tgraph::event> events);

  tgraph::token_engine& engine_;
  std::size_t most_requests_;
  std::atomic<std::int64_t> prompt_tokens_ = 0;
  std::atomic<std::int64_t> answer_tokens_ = 0;
  std::mutex mutex_;
  std::unordered_map<tgraph::request_id, route> routes_;
  std::jthread thread_;
};

}  // namespace cli::server
