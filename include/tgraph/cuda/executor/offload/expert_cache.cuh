#pragma once

#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/cuda/executor/offload/cache_layout.hpp>
#include <tgraph/cuda/executor/offload/hot_experts.hpp>
#include <tgraph/plan/report.hpp>

#include <span>
#include <vector>

namespace tgraph::gpu::detail {

/// Keeps the GPU's copies of the experts that are in host memory. Its table changes only between steps, and copies
/// travel beside them, on a stream of their own. A slot is in no entry from before its copy starts until after it ends.
class expert_cache {
 public:
  /// The matrices must be in `buffers`.
  expert_cache(const expert_cache_layout& planned, const std::shared_ptr<allocator>& source, buffer_table& buffers)
      : layout(planned),
        memory_(allocate_on_device(layout.bytes, source)),
        pinned_(allocate_pinned(2 * table_bytes(), source)),
        buffers_(buffers) {
    buffers.place(expert_cache_buffer, memory_.get());
  }
  expert_cache(const expert_cache&) = delete;
  expert_cache& operator=(const expert_cache&) = delete;

  /// A host's allocator does not wait for copies, as cudaFree does.
  ~expert_cache() {
    if (cudaStreamSynchronize(bus()) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  /// Once the matrices are in host memory.
  void fill(cudaStream_t stream) {
    for (const expert_cache_layout::layer& each : layout.layers) {
      hot_.emplace_back(each.experts, each.slots);
      for (const expert_cache_layout::matrix& own : each.matrices) copy(own, 0, each.slots, own.slots_offset);
    }
    check(cudaStreamSynchronize(bus()), "copying experts");
    std::ranges::fill(counted(), cache_entry{});
    publish_arrivals();
    send_table(stream);
  }

  /// This also clears the counts of uses.
  void send_table(cudaStream_t stream) const {
    check(cudaMemcpyAsync(memory_.get(), table().data(), table_bytes(), cudaMemcpyHostToDevice, stream),
          "placing experts");
    check(cudaEventRecord(arrived_.get(), stream), "recording an event");
  }

  /// Called after each step is started. It never waits, so a round of copies takes as many steps as it needs.
  void follow_step(cudaStream_t stream, step_counts& counts) {
    constexpr int least_steps = 4;
    if (++steps_ < least_steps || !has_arrived()) return;
    for (const cache_entry& each : counted())
      (each.slot == cache_entry::no_slot ? counts.expert_misses : counts.expert_hits) += each.uses;
    publish_arrivals();
    const std::vector<arrival> arrivals = evict(std::exchange(counted_steps_, std::exchange(steps_, 0)));
    check(cudaMemcpyAsync(counted().data(), memory_.get(), table_bytes(), cudaMemcpyDeviceToHost, stream),
          "counting experts");
    send_table(stream);
    wait_on_bus(stream);
    for (const auto& [owner, moved] : arrivals)
      for (const expert_cache_layout::matrix& own : owner->matrices)
        copy(own, moved.expert, 1, own.slots_offset + moved.slot * own.expert_bytes);
    check(cudaEventRecord(arrived_.get(), bus()), "recording an event");
  }

  /// Copies the experts that have no slot into a lane, each to its own place.
  void stream_misses(int layer, int lane) const {
    const expert_cache_layout::layer& owner = layout.layers[layer];
    const expert_cache_layout::matrix& own = owner.matrices[lane];
    const auto is_missing = [&](int expert) {
      return table()[owner.first_entry + expert].slot == cache_entry::no_slot;
    };
    for (int first = 0, end = 0; first < owner.experts; first = end + 1) {
      for (end = first; end < owner.experts && is_missing(end);) ++end;
      if (end > first) copy(own, first, end - first, layout.lane_offsets[lane] + first * own.expert_bytes);
    }
  }

  /// Later copies wait for all that is in a stream now.
  void wait_on_bus(cudaStream_t stream) const {
    check(cudaEventRecord(released_.get(), stream), "recording an event");
    check(cudaStreamWaitEvent(bus(), released_.get()), "ordering copies of experts");
  }

  cudaStream_t bus() const { return bus_.get(); }

  const expert_cache_layout& layout;

 private:
  using arrival = std::pair<const expert_cache_layout::layer*, hot_experts::arrival>;

  std::size_t table_bytes() const { return layout.entries * sizeof(cache_entry); }
  /// As the steps that start now see it.
  std::span<cache_entry> table() const {
    return {reinterpret_cast<cache_entry*>(pinned_.get()), static_cast<std::size_t>(layout.entries)};
  }
  /// As the last round found it.
  std::span<cache_entry> counted() const { return {table().data() + layout.entries, table().size()}; }

  bool has_arrived() const {
    const cudaError_t status = cudaEventQuery(arrived_.get());
    status == cudaErrorNotReady ? static_cast<void>(cudaGetLastError()) : check(status, "copying experts");
    return status == cudaSuccess;
  }

  void publish_arrivals() {
    for (std::size_t index = 0; index < hot_.size(); ++index)
      for (int expert = 0; expert < layout.layers[index].experts; ++expert)
        table()[layout.layers[index].first_entry + expert] = {static_cast<std::uint16_t>(hot_[index].slot_of(expert))};
  }

  /// Takes from the table the experts that others are to replace.
  std::vector<arrival> evict(int steps) {
    constexpr int most_a_layer = 8;
    std::vector<arrival> arrivals;
    for (std::size_t index = 0; index < hot_.size(); ++index) {
      const expert_cache_layout::layer& owner = layout.layers[index];
      hot_[index].count(counted().subspan(owner.first_entry, owner.experts), steps);
      for (int count = 0; count < most_a_layer; ++count) {
        const std::optional<hot_experts::arrival> moved = hot_[index].replace();
        if (!moved) break;
        arrivals.emplace_back(&owner, *moved);
        for (cache_entry& each : table().subspan(owner.first_entry, owner.experts))
          if (each.slot == moved->slot) each = {};
      }
    }
    return arrivals;
  }

  void copy(const expert_cache_layout::matrix& from, int first, int experts, std::size_t to) const {
    check(cudaMemcpyAsync(memory_.get() + to,
                          buffers_.pointer<byte>({first_matrix_buffer + from.place, first * from.expert_bytes}),
                          experts * from.expert_bytes, cudaMemcpyHostToDevice, bus()),
          "copying experts");
  }

  owned_bytes memory_;
  owned_bytes pinned_;
  buffer_table buffers_;
  owned_stream bus_ = make_stream();
  owned_event released_ = make_event();
  owned_event arrived_ = make_event();
  std::vector<hot_experts> hot_;
  int steps_ = 0;          ///< Since the last round.
  int counted_steps_ = 0;  ///< In the round before.
};

}  // namespace tgraph::gpu::detail
