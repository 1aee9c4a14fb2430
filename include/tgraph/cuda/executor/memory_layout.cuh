#pragma once

#include <tgraph/cuda/executor/device_sampler.cuh>
#include <tgraph/cuda/executor/kernels_lowering.cuh>
#include <tgraph/cuda/executor/memory.cuh>

#include <cstdint>

// Where the parts of an executor's memory are. Laying them out from address 0 gives their sizes.
namespace tgraph::gpu::detail {

inline std::size_t logits_bytes(const model_info& info) {
  return sizeof(float) * lesser(info.batch, most_outputs) * info.vocabulary;
}

inline std::size_t page_tables_bytes(const bound_model& model) {
  return sizeof(int) * model.pages_each() * model.info.sequences;
}

/// What the lowerings ask for, in bytes.
struct lowering_needs {
  std::size_t activations;
  std::size_t persistent;
  std::size_t short_records;
  std::size_t batch_records;
};

struct device_layout {
  std::uintptr_t caches;
  std::uintptr_t activations;
  std::uintptr_t persistent;
  std::uintptr_t decoding_records;
  std::uintptr_t sampling_records;
  std::uintptr_t batch_records;
  float* logits;
  std::uintptr_t samples;
  step_table* table;
  int* page_tables;
  int* counters;
  word* alarm;
  std::uintptr_t end;

  device_layout() = default;
  device_layout(bump_allocator memory, const bound_model& model, const lowering_needs& needs)
      : caches(memory.take(model.cache_bytes)),
        activations(memory.take(needs.activations)),
        persistent(memory.take(needs.persistent)),
        decoding_records(memory.take(needs.short_records)),
        sampling_records(memory.take(needs.short_records)),
        batch_records(memory.take(needs.batch_records)),
        logits(pointer_to<float>(memory.take(logits_bytes(model.info)))),
        samples(memory.take(device_sampler::device_bytes)),
        table(pointer_to<step_table>(memory.take(step_table::bytes(model.info.batch)))),
        page_tables(pointer_to<int>(memory.take(page_tables_bytes(model)))),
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
  step_table* table;
  const float** embedding_rows;
  int* page_tables;  ///< It and what follows start as zeros.
  std::uintptr_t samples;
  word* alarm;
  std::uintptr_t end;

  pinned_layout() = default;
  pinned_layout(bump_allocator memory, const bound_model& model)
      : logits(pointer_to<float>(memory.take(logits_bytes(model.info)))),
        embeddings(pointer_to<float>(memory.take(model.embedding_floats() * sizeof(float)))),
        fed(pointer_to<float>(memory.take(model.fed_floats() * sizeof(float)))),
        hidden(pointer_to<float>(memory.take(model.hidden_floats() * sizeof(float)))),
        taps(pointer_to<float>(memory.take(model.tap_floats() * sizeof(float)))),
        table(pointer_to<step_table>(memory.take(step_table::bytes(model.info.batch)))),
        embedding_rows(pointer_to<const float*>(memory.take(model.info.batch * sizeof(float*)))),
        page_tables(pointer_to<int>(memory.take(page_tables_bytes(model)))),
        samples(memory.take(device_sampler::host_bytes)),
        alarm(pointer_to<word>(memory.take(sizeof(word)))),
        end(memory.next) {}
};

}  // namespace tgraph::gpu::detail
