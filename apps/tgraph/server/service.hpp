#pragma once

#include <tgraph/text/embedder.hpp>
#include <tgraph/text/engine.hpp>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "constraints.hpp"
#include "dispatcher.hpp"
#include "job.hpp"

namespace cli::server {

/// A loaded model that answers jobs. Any thread may use it.
class service {
 public:
  service(served_model facts, tgraph::model& loaded, std::function<void(std::exception_ptr)> on_failure);

  const served_model model;

  json models() const;
  json properties() const;
  json adapters() const;
  std::string metrics();

  /// Threads take turns. Throws `api_error` unless the model gives scores just if they are wanted.
  std::vector<std::vector<float>> embed(std::span<const tgraph::encoder_input> inputs, bool wants_scores);

  /// Makes the jobs that are under way fail.
  void stop() { is_stopping_ = true; }

 private:
  friend class running_job;

  struct generating_parts;

  /// Throws `api_error` if there are none.
  generating_parts& generating();
  std::vector<tgraph::request> requests_for(const job& wanted);

  const tgraph::model_info info_;
  const std::time_t started_ = std::time(nullptr);
  std::atomic<bool> is_stopping_ = false;

  struct generating_parts {
    server::constraints constraints;
    tgraph::engine engine;
    server::dispatcher dispatcher;

    generating_parts(const served_model& facts, tgraph::model& loaded,
                     std::function<void(std::exception_ptr)> on_failure);
  };

  // It has one of the two.
  std::optional<generating_parts> generating_;
  std::optional<tgraph::embedder> embedder_;
  std::mutex embedding_;
  std::atomic<std::int64_t> embedded_tokens_ = 0;
};

/// A job from its submission until its reply is written. If it is destroyed before that, it is cancelled.
class running_job {
 public:
  /// Throws `api_error` if it cannot run. `path` is for the log.
  running_job(service& owner, job wanted, const char* path);
  running_job(const running_job&) = delete;
  running_job& operator=(const running_job&) = delete;
  ~running_job();

  bool streams() const { return job_.streams; }

  // Both give up once `is_there` says that the client is not.

  /// The body of a reply that is not streamed.
  std::string whole(const std::function<bool()>& is_there);

  /// Gives the events to `write`, which is false if that failed.
  void stream(const std::function<bool()>& is_there, const std::function<bool(std::string_view)>& write);

 private:
  /// Waits a moment for events, and returns them as a stream has them.
  std::string advance();

  service& owner_;
  tgraph::engine& engine_;
  job job_;
  const char* path_;
  const char* ending_ = "the client left";
  results results_;
  std::shared_ptr<mailbox> mail_;
  std::vector<tgraph::request_id> ids_;
  std::size_t ended_ = 0;
  clock::time_point start_ = clock::now();
  std::optional<clock::time_point> first_token_;
};

}  // namespace cli::server
