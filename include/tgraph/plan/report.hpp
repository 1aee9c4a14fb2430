#pragma once

#include <tgraph/base/portability.hpp>
#include <tgraph/plan/options.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tgraph {

/// Where a tap's values are among those of a token.
struct tap_info {
  std::string name;
  int layer = -1;  ///< -1 before the first layer.
  int offset = 0;
  int rows = 1;
  int columns = 1;
};

/// How the vectors of a text's tokens become one. The numbers are GGUF's.
enum class pooling {
  none,  ///< The model gives logits.
  mean,
  first,
  last,
  rank,  ///< It gives a reranker's score.
};

/// What a loaded model is, with every `automatic` and 0 among its options resolved.
struct model_info {
  std::string architecture;
  std::string device;    ///< "cpu", or the GPU's name.
  std::string lowering;  ///< Of short steps: "threads", "persistent", "kernels", or on WebGPU "shaders".
  int vocabulary = 0;
  int layers = 0;
  int context = 0;
  int batch = 0;
  int sequences = 0;
  int embedding_size = 0;  ///< Of what can be fed in place of a token. 0 if nothing can.
  int fed_size = 0;        ///< Of the vector that must come with each token.
  int hidden_size = 0;     ///< 0 without `options::hidden`.
  int snapshots = 1;
  int rewind_limit = 1 << 30;  ///< A sequence that is truncated by more may be computed again.
  tgraph::draft draft = draft::none;
  int tap_size = 0;  ///< The floats that all its taps give for each token.
  std::vector<tap_info> taps{};
  /// A longer sequence takes LongRoPE's long factors, so one that grows past it is computed again.
  int short_rope_limit = 1 << 30;
  int logit_rows = 64;  ///< The most from one step.
  /// Why it runs in a slower way than it might, with a sentence for each cause.
  std::vector<std::string> fallbacks{};
  std::int64_t cache_tokens = 0;
  int cached_prefixes = 0;
  int sliding_window = 0;  ///< The widest of the layers that do not keep the whole context. 0 if all do.
  bool is_recurrent = false;
  std::uint64_t fingerprint = 0;           ///< Of the weights. A saved sequence is restored only where it is the same.
  std::uint64_t settings_fingerprint = 0;  ///< Where this differs, such a sequence is computed again.

  /// Unless it is `none`, the model's "logits" are a vector of `vocabulary` values.
  tgraph::pooling pooling = pooling::none;
  bool has_unit_embeddings = false;  ///< Its folder says to scale them to length 1.
  bool is_encoder = false;           ///< A token sees its whole text, so that is fed at once and has one output.

  /// For each LoRA adapter, the scale that it has in a sequence or a request that gives none.
  std::vector<float> adapter_scales{};

  /// Of a drafter that proposes a block in one step: the newest token, and then masks. 0 for any other model.
  int block_size = 0;
  token mask_token = 0;

  int cpu_layers = 0;          ///< Of a model on a GPU, the first layers that the CPU runs.
  int host_expert_layers = 0;  ///< Of the others, those whose experts stay in host memory.
  int cached_experts = 0;      ///< Of each of those, on the GPU.

  /// Whether a sequence can go back only to places where its state was kept.
  bool has_states() const { return is_recurrent || sliding_window > 0; }
};

/// Bytes on the device that runs the model.
struct memory_report {
  std::size_t weights = 0;  ///< With the copies of experts that a GPU caches.
  std::size_t cache = 0;
  std::size_t work_space = 0;
  std::size_t pinned = 0;        ///< Of the host, beside a GPU's. It is not in the total.
  std::size_t host_weights = 0;  ///< Likewise: the experts that stay there, which are pinned too.

  std::size_t total() const { return weights + cache + work_space; }
  memory_report& operator+=(const memory_report& more) {
    return *this = {weights + more.weights, cache + more.cache, work_space + more.work_space, pinned + more.pinned,
                    host_weights + more.host_weights};
  }
};

struct stage_report {
  std::string section;  ///< "embed", "layer", "pool", "hidden", "head" or "adapter". A layer's kind is first.
  int repeats = 1;      ///< How many times it runs in a step.
  std::string name;     ///< The fused op, such as "normed_matmul".
  std::vector<std::string> fused;    ///< The traced ops that it stands for.
  std::vector<std::string> inputs;   ///< Weights, settings and caches by name; activations as "%7".
  std::vector<std::string> outputs;  ///< Likewise. Numbers are unique within a section.
  double microseconds = 0;           ///< From `sequence::profile`: the time that each repeat adds to a step.
  double waiting_microseconds = 0;   ///< The part of that before it has its inputs, where that is known.
  int shared_bytes = 0;              ///< On a GPU, the shared memory that a block must have for it.
};

/// Consecutive stages of a decode step that a GPU runs in one way.
struct run_report {
  std::string lowering;  ///< "persistent" or "kernels".
  std::string start;     ///< Where its first stage is, such as "layer 3".
  int stages = 0;
  std::string reason;  ///< Why it is not persistent.
};

/// A rank's part of a tensor: `count` rows or columns from `first`, of the `whole` in each of its segments.
struct slice_report {
  std::string tensor;
  bool is_of_columns = false;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t whole = 0;
  std::int64_t segments = 1;
  bool is_of_matrices = false;  ///< Of a stack, in place of rows.
};

struct rank_report {
  int rank = 0;
  int gpu = -1;  ///< Its CUDA device number, if it has one. Ranks may share a GPU.
  int first_layer = 0;
  int layers = 0;
  memory_report memory;
  std::vector<slice_report> slices;  ///< It has its other tensors whole.
};

/// A guess at a step of one token on GPUs, from its bytes and its stages. Nothing is run for it.
struct step_estimate {
  static constexpr double link_microseconds = 3;  ///< What it assumes for each exchange, as over NVLink.

  double bytes = 0;         ///< Of the weights that are read: by the busiest rank, or with whole layers by all.
  int exchanges = 0;        ///< Between ranks.
  double microseconds = 0;  ///< Without those.

  double tokens_per_second() const { return 1e6 / (microseconds + link_microseconds * exchanges); }
};

/// How a model runs.
struct plan_report {
  model_info model;
  memory_report memory;
  std::vector<stage_report> stages;         ///< Of a step of up to 16 tokens, or with one of each sequence.
  std::vector<stage_report> prompt_stages;  ///< Of any other step.
  std::vector<rank_report> ranks{};         ///< Of a split model, those in this process. `memory` sums the device's.
  std::vector<run_report> runs{};           ///< Of a step of one token on a GPU.
  /// What `memory.total()` could come to on this device, before the model was loaded. 0 if that is not known.
  std::size_t free_bytes = 0;
  step_estimate estimate{};         ///< Zeros unless the whole model is on GPUs.
  bool has_unified_memory = false;  ///< The GPU shares the host's.
};

/// How the steps so far were run.
struct step_counts {
  std::int64_t steps = 0;
  std::int64_t persistent_steps = 0;
  std::int64_t graph_captures = 0;
  std::int64_t graph_replays = 0;
  // With `cached_experts`, and a few steps behind. Long prompts read every expert, and are not counted.
  std::int64_t expert_hits = 0;
  std::int64_t expert_misses = 0;
};

}  // namespace tgraph
