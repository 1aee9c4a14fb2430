#pragma once

#include <tgraph/models/loading/catalog.hpp>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "text_model.hpp"

namespace bindings {

/// The stock ones on the CPU, with the taps "embed" and "layer".
tgraph::catalog tapped_architectures();

/// A model that any number of threads use. It has no thread of its own: one of those that wait runs the steps for all.
/// `check` is called between steps and while waiting, and may throw.
class shared_model : public text_model {
 public:
  using text_model::text_model;

  tgraph::request_id submit(full_request wanted);

  /// Waits until a request has events.
  std::vector<tgraph::event> take(tgraph::request_id id, const std::function<void()>& check);

  /// Cancels a request whose events nobody will take.
  void abandon(tgraph::request_id id);

  /// Gives the logits, or else the taps' values, after each token.
  std::vector<float> feed(const std::vector<tgraph::token>& tokens, bool wants_taps,
                          const std::function<void()>& check);

 private:
  class turn;

  void step();

  std::mutex mutex_;
  std::condition_variable has_changed_;
  bool is_in_use_ = false;
  std::unordered_map<tgraph::request_id, std::vector<tgraph::event>> queues_;
};

}  // namespace bindings
