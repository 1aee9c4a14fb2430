#pragma once

#include <tgraph/cuda/executor/offload/expert_cache.cuh>
#include <tgraph/cuda/executor/planning/step_plan.hpp>

#include <vector>

namespace tgraph::gpu::detail {

/// A long prompt reads nearly every expert, so those without a slot are sent ahead. Once a layer is done with a lane,
/// the next layer's matrix starts to fill it. The layer's other stages run meanwhile, and so the bus never rests.
class expert_streamer {
 public:
  expert_streamer(const expert_cache& cache, const step_plan& plan)
      : cache_(&cache), lanes_(cache.layout.lane_offsets.size()) {
    for (int index = 0; index < std::ssize(plan.stages); ++index) {
      const auto& use = plan.cache_uses[index];
      if (!use) continue;
      least_tokens_ = greater(least_tokens_, plan.needs[index].least_streamed_tokens);
      for (const int lane : use->lanes) {
        std::vector<visit>& visits = lanes_[lane].visits;
        if (visits.empty() || visits.back().layer != use->layer) visits.push_back({use->layer, index, index});
        visits.back().last_stage = index;
      }
    }
  }

  bool suits(int tokens) const { return tokens >= least_tokens_; }

  void start_step(cudaStream_t stream) {
    cache_->wait_on_bus(stream);
    for (lane& each : lanes_) send(each, 0);
  }

  void before(int stage, cudaStream_t stream) const {
    for (const lane& each : lanes_)
      if (each.current < each.visits.size() && each.visits[each.current].first_stage == stage)
        check(cudaStreamWaitEvent(stream, each.filled.get()), "waiting for experts");
  }

  void after(int stage, cudaStream_t stream) {
    for (lane& each : lanes_) {
      if (each.current == each.visits.size() || each.visits[each.current].last_stage != stage) continue;
      cache_->wait_on_bus(stream);
      send(each, each.current + 1);
    }
  }

 private:
  /// A layer's stay in a lane.
  struct visit {
    int layer;
    int first_stage;
    int last_stage;
  };

  struct lane {
    std::vector<visit> visits;
    std::size_t current = 0;
    owned_event filled = make_event();
  };

  void send(lane& own, std::size_t visit) {
    own.current = visit;
    if (visit == own.visits.size()) return;
    cache_->stream_misses(own.visits[visit].layer, static_cast<int>(&own - lanes_.data()));
    check(cudaEventRecord(own.filled.get(), cache_->bus()), "recording an event");
  }

  const expert_cache* cache_;
  std::vector<lane> lanes_;
  int least_tokens_ = 0;
};

}  // namespace tgraph::gpu::detail
