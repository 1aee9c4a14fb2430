#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cuda/device/arithmetic.hpp>

#include <cstring>

namespace tgraph::gpu::detail {

/// All that decides which kernels a step launches. Tokens, positions and pages are in device memory.
struct step_signature {
  int tokens = 0;
  int outputs = 0;
  int segments = 0;               ///< Sequences.
  int prompts = 0;                ///< Those of them that prefill attention serves.
  int decode_tasks = 0;           ///< For the others. It is rounded up, so that steps share graphs.
  bool is_short_as_long = false;  ///< See `least_sorted_sequences`.
  bool keeps_logits = false;      ///< On the device, for sampling.

  int prompt_tokens() const { return tokens - segments + prompts; }
  int longest() const { return tokens - segments + 1; }  ///< The most tokens that one sequence can have in it.

  friend bool operator==(step_signature, step_signature) = default;
};

/// From so many sequences on, the kernels of long steps, which read each expert once, overtake the persistent kernel.
/// That holds if a token uses a sixteenth of the experts or more, and there is no recurrent layer.
inline constexpr int least_sorted_sequences = 13;

/// In a long step, a part of the attention of a sequence that has one token. The longer a sequence is beside the
/// others, the more splits it gets, so that all tasks take about as long.
struct alignas(16) decode_task {
  int token;
  int split;
  int splits;  ///< 0 if the task is spare.
  int first_partial;

  /// The most splits beyond the first of each sequence, when each task is so many blocks.
  static constexpr int most_extra(int bundles) { return 3072 / bundles; }
};

/// Blocks that finish a sum together count their arrivals in so many words.
inline constexpr int most_counters = 4 * decode_task::most_extra(1);

/// Kernels read a step from this table, so that one CUDA graph serves every step of its signature.
struct step_table {
  byte* start;

  static constexpr std::size_t bytes(step_signature step) {
    return tasks_offset(step) + sizeof(decode_task) * step.decode_tasks;
  }
  static std::size_t most_bytes(const model_info& info) {
    const int segments = lesser(info.batch, most_segments);
    return bytes({info.batch, info.logit_rows, segments, segments, segments + decode_task::most_extra(1)});
  }

  step_row* rows() const { return reinterpret_cast<step_row*>(start); }
  step_row* output_rows(step_signature step) const { return rows() + step.tokens; }
  int* outputs(step_signature step) const { return reinterpret_cast<int*>(output_rows(step) + step.outputs); }
  int* segment_starts(step_signature step) const { return outputs(step) + step.outputs; }
  int* prompt_starts(step_signature step) const { return segment_starts(step) + step.segments + 1; }
  decode_task* decode_tasks(step_signature step) const {
    return reinterpret_cast<decode_task*>(start + tasks_offset(step));
  }

  step_signature fill(const step& step, int most_extra_tasks = 0, bool is_short_as_long = false) const {
    step_signature filled{static_cast<int>(step.rows.size()), static_cast<int>(step.outputs.size())};
    filled.is_short_as_long = is_short_as_long;
    const bool is_long = filled.tokens > most_decode_tokens || is_short_as_long;
    const auto decodes = [&](const step_row& row) { return is_long && row.later == 0; };
    std::memcpy(rows(), step.rows.data(), step.rows.size_bytes());
    for (int i = 0; i < filled.outputs; ++i) output_rows(filled)[i] = step.rows[outputs(filled)[i] = step.outputs[i]];

    int* starts = segment_starts(filled);
    for (int i = 0; i < filled.tokens; ++i)
      if (step.rows[i].earlier == 0) starts[filled.segments++] = i;
    starts[filled.segments] = filled.tokens;
    std::int64_t pages = 0;
    for (const int first : std::span(starts, filled.segments)) {
      if (decodes(step.rows[first])) {
        pages += pages_of(step.rows[first]);
      } else {
        prompt_starts(filled)[filled.prompts++] = first;
      }
    }
    if (pages == 0) return filled;

    const auto pages_each = pages / greater(most_extra_tasks, 1) + 1;
    decode_task* tasks = decode_tasks(filled);
    int partials = 0;
    for (const int first : std::span(starts, filled.segments)) {
      if (!decodes(step.rows[first])) continue;
      const int splits = static_cast<int>((pages_of(step.rows[first]) - 1) / pages_each + 1);
      for (int split = 0; split < splits; ++split) tasks[filled.decode_tasks++] = {first, split, splits, partials};
      partials += splits > 1 ? splits : 0;
    }
    const int extra = filled.decode_tasks - (filled.segments - filled.prompts);
    for (int spare = extra; spare < lesser(round_up(extra, 64), most_extra_tasks); ++spare)
      tasks[filled.decode_tasks++] = {};
    return filled;
  }

 private:
  static int pages_of(const step_row& row) { return row.index / page_positions + 1; }

  static constexpr std::size_t tasks_offset(step_signature step) {
    return round_up(sizeof(step_row) * (step.tokens + step.outputs) +
                        sizeof(int) * (step.outputs + step.segments + 1 + step.prompts),
                    sizeof(decode_task));
  }
};

}  // namespace tgraph::gpu::detail
