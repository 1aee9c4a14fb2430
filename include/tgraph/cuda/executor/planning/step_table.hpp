#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cuda/device/arithmetic.hpp>

#include <cstring>

namespace tgraph::gpu::detail {

/// All that decides which kernels a step launches. Tokens, positions and pages are in device memory.
struct step_signature {
  int tokens = 0;
  int outputs = 0;
  int segments = 0;           ///< Sequences.
  bool keeps_logits = false;  ///< On the device, for sampling.

  friend bool operator==(step_signature, step_signature) = default;
};

/// Kernels read a step from this table, so that one CUDA graph serves every step of its signature.
struct step_table {
  static constexpr std::size_t rows_offset = round_up(sizeof(int) * (most_segments + 1), 16);

  byte* start;

  static constexpr std::size_t bytes(int tokens, int outputs) {
    return rows_offset + sizeof(step_row) * (tokens + outputs) + sizeof(int) * outputs;
  }

  int* segment_starts() const { return reinterpret_cast<int*>(start); }
  step_row* rows() const { return reinterpret_cast<step_row*>(start + rows_offset); }
  step_row* output_rows(step_signature step) const { return rows() + step.tokens; }
  int* outputs(step_signature step) const { return reinterpret_cast<int*>(output_rows(step) + step.outputs); }

  step_signature fill(const step& step) const {
    step_signature filled{static_cast<int>(step.rows.size()), static_cast<int>(step.outputs.size())};
    for (int i = 0; i < filled.tokens; ++i)
      if (i == 0 || step.rows[i].sequence != step.rows[i - 1].sequence) segment_starts()[filled.segments++] = i;
    segment_starts()[filled.segments] = filled.tokens;
    std::memcpy(rows(), step.rows.data(), step.rows.size_bytes());
    for (int i = 0; i < filled.outputs; ++i) output_rows(filled)[i] = step.rows[outputs(filled)[i] = step.outputs[i]];
    return filled;
  }
};

/// Blocks that finish a sum together count their arrivals in so many words.
inline constexpr int most_counters = 4096;

}  // namespace tgraph::gpu::detail
