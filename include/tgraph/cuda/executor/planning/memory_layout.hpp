#pragma once

#include <tgraph/cuda/executor/planning/step_table.hpp>
#include <tgraph/cuda/executor/sample_state.hpp>
#include <tgraph/cuda/executor/step_kernel/ring.hpp>
#include <tgraph/formats/tile.hpp>
#include <tgraph/plan/operands.hpp>

#include <cstdint>
#include <utility>
#include <vector>

// Where the parts of a model's memory are. Laying them out from address 0 gives their sizes.
namespace tgraph::gpu::detail {

inline constexpr int memory_alignment = 256;

/// Hands out the parts of one allocation.
struct bump_allocator {
  std::uintptr_t next = 0;

  std::uintptr_t take(std::size_t bytes) { return std::exchange(next, next + round_up(bytes, memory_alignment)); }
};

inline std::size_t bytes_on_device(const stored_tensor& matrix) {
  return round_up(formats::tiled_bytes(matrix.format, matrix.rows(), matrix.columns()), memory_alignment);
}

/// Matrices that lie one after another.
struct matrix_run {
  std::vector<stored_tensor> matrices;
  std::vector<std::size_t> places;  ///< Among the model's.
  std::size_t bytes = 0;
};

/// The matrices that a model does not borrow. Its constants follow those on the device.
struct weights_layout {
  matrix_run on_device;
  matrix_run in_host;
  std::size_t bytes = 0;        ///< On the device.
  std::size_t piece_bytes = 0;  ///< They are uploaded in pieces of this size.

  explicit weights_layout(const bound_model& model) {
    constexpr std::size_t usual_piece = 8 << 20;
    for (int place = 0; place < std::ssize(model.matrices); ++place) {
      if (model.find_borrowed(place) != nullptr) continue;
      matrix_run& run = model.is_in_host(place) ? in_host : on_device;
      const stored_tensor& matrix = run.matrices.emplace_back(model.matrices[place]);
      run.places.push_back(place);
      run.bytes += bytes_on_device(matrix);
      const std::size_t piece = greater(usual_piece, matrix.row_bytes() * formats::tile_rows);
      piece_bytes = greater(piece_bytes, round_up(lesser(matrix.bytes.size(), piece), memory_alignment));
    }
    bytes = on_device.bytes + round_up(model.constants.size(), memory_alignment);
  }
};

inline std::size_t logits_bytes(const model_info& info) { return sizeof(float) * info.logit_rows * info.vocabulary; }

/// What a model's plans ask for, in bytes.
struct work_space_needs {
  std::size_t shared;      ///< For whichever step is running kernels.
  std::size_t persistent;  ///< Tagged activations, which nothing else may write.
  std::size_t records;
  std::size_t inbox;  ///< Which other ranks write.
};

struct device_layout {
  std::uintptr_t caches;
  std::uintptr_t shared;
  std::uintptr_t persistent;
  std::uintptr_t records;
  std::uint64_t* inbox;
  float* received;
  float* sent;
  float* taps;
  float* logits;
  std::uintptr_t samples;
  step_table table;
  int* page_tables;
  int* counters;
  word* alarm;
  std::uintptr_t end;

  device_layout() = default;
  device_layout(bump_allocator memory, const bound_model& model, const work_space_needs& needs)
      : caches(memory.take(model.cache.bytes)),
        shared(memory.take(needs.shared)),
        persistent(memory.take(needs.persistent)),
        records(memory.take(needs.records)),
        inbox(pointer_to<std::uint64_t>(memory.take(needs.inbox))),
        received(pointer_to<float>(memory.take(model.has_device_fed() ? model.fed_floats() * sizeof(float) : 0))),
        sent(pointer_to<float>(memory.take(model.sends() ? model.hidden_floats() * sizeof(float) : 0))),
        taps(pointer_to<float>(memory.take(model.has_device_taps ? model.tap_floats() * sizeof(float) : 0))),
        logits(pointer_to<float>(memory.take(logits_bytes(model.info)))),
        samples(memory.take(sampler_memory(model.info).device_bytes)),
        table{pointer_to<byte>(memory.take(step_table::most_bytes(model.info)))},
        page_tables(pointer_to<int>(memory.take(sizeof(int) * cache_sizes(model.info).table_entries()))),
        counters(pointer_to<int>(memory.take(most_counters * sizeof(int)))),
        alarm(pointer_to<word>(memory.take(sizeof(word)))),
        end(memory.next) {}
};

struct pinned_layout {
  float* logits;
  float* embeddings;
  float* fed;
  float* hidden;
  float* taps;
  step_table tables[2];  ///< One is filled while the step before may still be fetching the other.
  const float** embedding_rows;
  block_times* times;
  std::uintptr_t samples;  ///< It and what follows start as zeros.
  word* alarm;
  std::uintptr_t end;

  pinned_layout() = default;
  pinned_layout(bump_allocator memory, const bound_model& model, int multiprocessors)
      : logits(pointer_to<float>(memory.take(logits_bytes(model.info)))),
        embeddings(pointer_to<float>(memory.take(model.embedding_floats() * sizeof(float)))),
        fed(pointer_to<float>(memory.take(model.has_device_fed() ? 0 : model.fed_floats() * sizeof(float)))),
        hidden(pointer_to<float>(memory.take(model.sends() ? 0 : model.hidden_floats() * sizeof(float)))),
        taps(pointer_to<float>(memory.take(model.has_device_taps ? 0 : model.tap_floats() * sizeof(float)))),
        tables{{pointer_to<byte>(memory.take(step_table::most_bytes(model.info)))},
               {pointer_to<byte>(memory.take(step_table::most_bytes(model.info)))}},
        embedding_rows(pointer_to<const float*>(memory.take(model.info.batch * sizeof(float*)))),
        times(pointer_to<block_times>(memory.take(multiprocessors * sizeof(block_times)))),
        samples(memory.take(sampler_memory(model.info).host_bytes)),
        alarm(pointer_to<word>(memory.take(sizeof(word)))),
        end(memory.next) {}
};

}  // namespace tgraph::gpu::detail
