#pragma once

#include <tgraph/runtime/scheduler.hpp>

namespace tgraph::detail {

TGRAPH_COMPILED_ONCE void feed_alone(scheduler& steps, const request& only, const scheduler::callback& each) {
  steps.start_feed();
  steps.add(only);
  steps.feed(each);
}

}  // namespace tgraph::detail
