#pragma once

#include <tgraph/cuda/executor/planning/memory_layout.hpp>
#include <tgraph/cuda/executor/record.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace tgraph::gpu::detail {

/// The GPU's memory for experts that are in the host's: a table with a `cache_entry` for each, the slots of every
/// layer, and lanes. A lane holds one matrix of one layer whole, for the kernels of long steps.
struct expert_cache_layout {
  struct matrix {
    int place;  ///< Among the model's.
    std::size_t expert_bytes;
    std::size_t slots_offset = 0;
  };

  struct layer {
    int experts;
    int slots;
    int first_entry;
    std::vector<matrix> matrices{};  ///< Each goes through the lane of its index.
  };

  /// The layer and the lanes of a stage's matrices.
  struct stage_use {
    int layer;
    std::vector<int> lanes{};
  };

  std::vector<layer> layers;
  std::vector<std::size_t> lane_offsets;
  int entries = 0;
  std::size_t bytes = 0;

  explicit expert_cache_layout(const bound_model& model) {
    for (const host_experts& each : model.in_host) {
      const auto is_borrowed = [&](int place) { return model.find_borrowed(place) != nullptr; };
      if (model.cached_experts == 0 || std::ranges::any_of(each.matrices, is_borrowed)) continue;
      const int slots = lesser(lesser(model.cached_experts, each.experts), cache_entry::no_slot);
      layer& own = layers.emplace_back(layer{each.experts, slots, std::exchange(entries, entries + each.experts)});
      for (const int place : each.matrices) {
        const stored_tensor& whole = model.matrices[place];
        own.matrices.push_back(
            {place, formats::tiled_bytes(whole.format, whole.rows() / each.experts, whole.columns())});
      }
    }
    place_memory();
  }

  int most_slots() const { return layers.empty() ? 0 : std::ranges::max_element(layers, {}, &layer::slots)->slots; }

  /// Nothing unless all of its matrices are of one cached layer.
  std::optional<stage_use> use_of(const stage& reader) const {
    for (const layer& each : layers) {
      stage_use found{static_cast<int>(&each - layers.data())};
      for (const stage_operand& operand : reader.operands)
        if (operand.matrix != none)
          found.lanes.push_back(static_cast<int>(std::ranges::find(each.matrices, operand.matrix, &matrix::place) -
                                                 each.matrices.begin()));
      if (!found.lanes.empty() && std::ranges::max(found.lanes) < std::ssize(each.matrices)) return found;
    }
    return std::nullopt;
  }

  expert_places places_of(const stage_use& use, const buffer_table& buffers) const {
    const layer& own = layers[use.layer];
    expert_places places{buffers.pointer<cache_entry>({expert_cache_buffer, own.first_entry * sizeof(cache_entry)})};
    places.is_cached = true;
    for (std::size_t part = 0; part < lesser(use.lanes.size(), std::size(places.slots)); ++part) {
      places.slots[part] = buffers.pointer<byte>({expert_cache_buffer, own.matrices[use.lanes[part]].slots_offset});
      places.lanes[part] = buffers.pointer<byte>({expert_cache_buffer, lane_offsets[use.lanes[part]]});
    }
    return places;
  }

 private:
  void place_memory() {
    bump_allocator memory;
    memory.take(entries * sizeof(cache_entry));
    std::vector<std::size_t> lane_bytes;
    for (layer& each : layers) {
      lane_bytes.resize(greater(lane_bytes.size(), each.matrices.size()));
      for (std::size_t lane = 0; matrix& own : each.matrices) {
        own.slots_offset = memory.take(each.slots * own.expert_bytes);
        lane_bytes[lane] = greater(lane_bytes[lane], each.experts * own.expert_bytes);
        ++lane;
      }
    }
    for (const std::size_t size : lane_bytes) lane_offsets.push_back(memory.take(size));
    bytes = memory.next;
  }
};

}  // namespace tgraph::gpu::detail
