#pragma once

#include <tgraph/cuda/executor/step_kernel/ring.hpp>

#include <cstdint>

namespace tgraph::gpu::detail {

/// The start of the step kernel's shared memory.
struct alignas(128) ring_control {
  std::uint64_t full[ring_slots];
  std::uint64_t empty[ring_slots];
  word offsets[ring_slots];
  step_row rows[most_decode_tokens];  ///< The step's, or the one that this block needs.
};

/// The stages' records pass through so many slots, each with two mbarriers.
inline constexpr int record_slots = 8;
inline constexpr int record_barrier_bytes = 2 * record_slots * sizeof(std::uint64_t);

/// What some stages need of a block of the step kernel.
struct step_kernel_needs {
  int stage_bytes;  ///< The most that one of them has for itself.
  int record_stride;
  int stages = 1;
  codebook_set codebooks{};

  int records_offset() const { return static_cast<int>(sizeof(ring_control)) + round_up(stage_bytes, 128); }
  int ring_begin() const {
    return records_offset() + record_barrier_bytes + lesser(stages, record_slots) * record_stride;
  }
  /// With two chunks in the ring, one can be read while the other lands.
  int least_bytes() const { return ring_begin() + 2 * chunk_bytes + codebook_layout::single_bytes(codebooks); }
};

/// A block's shared memory: `ring_control`, the stage's own part, the records, the ring, and the codebooks.
struct step_kernel_layout {
  int records_offset;
  codebook_layout codebooks;
  ring_settings ring;

  /// Filling copies of the codebooks pays only over many stages, and only once the ring is deep enough.
  step_kernel_layout(const step_kernel_needs& needs, int shared_bytes, const throttle& pace)
      : records_offset(needs.records_offset()),
        codebooks(needs.codebooks, shared_bytes,
                  needs.stages == 1 ? 0 : shared_bytes - needs.ring_begin() - 6 * chunk_bytes),
        ring{static_cast<word>(needs.ring_begin()), static_cast<word>(shared_bytes - codebooks.bytes), pace} {}
};

}  // namespace tgraph::gpu::detail
