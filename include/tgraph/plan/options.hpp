#pragma once

#include <tgraph/base/host_resources.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tgraph {

enum class device {
  automatic,  ///< A CUDA GPU that the program was built for, or else a real GPU through WebGPU, or else the CPU.
  cpu,
  cuda,
  webgpu,
};

/// How a GPU runs decode steps. Prefill always uses `kernels`.
enum class lowering {
  automatic,   ///< `persistent` where the GPU and the graph suit it, or else `kernels`.
  persistent,  ///< One cooperative kernel for all the stages that it can run. Loading fails if there are none.
  kernels,     ///< One kernel a stage, replayed as a CUDA graph.
};

/// How keys and values are kept.
enum class cache_type {
  f16,
  q8_0,  ///< About half the size, and a little less exact.
  q4_0,  ///< About a quarter. Small models answer noticeably worse with it.
  fp8,   ///< As large as `q8_0`, and less exact.
};

/// How long steps multiply quantised weights.
enum class prefill_type {
  automatic,  ///< In 8-bit integers on the CPU. CUDA takes those only where they cost little, and FP8 for weights in
              ///< FP8.
  floating_point,  ///< Slower and exact: floats on the CPU, and halves on a GPU.
  integer,         ///< On CUDA, faster and less exact: long steps use 8-bit tensor cores, in any format.
};

/// Where a generator gets the tokens that it tries ahead of the model.
enum class draft {
  none,
  mtp,     ///< From the model's multi-token-prediction head.
  lookup,  ///< From what followed the last few tokens earlier in the text.
  model,   ///< From `options::draft_model`.
};

/// What each rank of a split model has.
enum class split_mode {
  tensor,  ///< A slice of every layer.
  layer,   ///< Whole layers.
};

class communicator;
class model;
struct checkpoint;

/// Called now and then during a long load, with the work done so far and its total.
using progress_callback = std::function<void(std::size_t done, std::size_t total)>;

/// For `options::gpu_layers` and `options::host_expert_layers`.
inline constexpr int all_layers = 1 << 30;

/// Everything that is decided when a model loads.
struct options {
  tgraph::device device = device::automatic;
  tgraph::lowering lowering = lowering::automatic;
  int context = 0;    ///< The most tokens a sequence may hold. 0: the trained length, but at most 4096.
  int batch = 0;      ///< The most tokens in one step. 0: 2048 on a GPU, and 512 on the CPU.
  int sequences = 1;  ///< The most sequences alive at once.
  int threads = 0;    ///< CPU threads. 0: one for each core that the process may use.
  tgraph::cache_type cache_type = cache_type::f16;
  /// Recurrent layers keep their state after this many of a sequence's last tokens, up to 16. One fewer can be
  /// truncated without computing the sequence again, and so many drafts are checked in a step. 0: 4 with drafts,
  /// a DFlash drafter's block, or else 1.
  int snapshots = 0;
  tgraph::draft draft = draft::none;
  bool hidden = false;  ///< Also computes each token's hidden state, for `input::hidden`. `draft::mtp` implies it.
  progress_callback progress{};
  std::vector<double> split{};  ///< A share of the model for each rank. Empty: it is not split.
  tgraph::split_mode split_mode = split_mode::tensor;
  /// The ranks that this process runs. Empty: all of them, as threads or as streams with peer copies.
  std::vector<std::shared_ptr<communicator>> ranks{};

  // These apply on a GPU.
  gpu::stream stream = nullptr;  ///< All work goes there, and it outlives the model. Null: a stream of its own.
  std::shared_ptr<gpu::allocator> allocator{};  ///< Null: cudaMalloc and cudaHostAlloc.
  const model* weights_from = nullptr;  ///< A model of the same checkpoint on the same GPU, whose matrices it shares.

  /// The most rows of logits from one step, which bounds their memory. At least 64, and enough for all sequences.
  int logit_rows = 64;
  /// For `describe`: plans for a GPU that need not be there, such as "sm_89". Empty: for this machine.
  std::string target{};

  /// The size of the KV cache, which all sequences share. At least the context. 0: a whole context for each.
  std::int64_t cache_tokens = 0;
  /// How many sequences, beside `sequences`, can be kept for requests that start as they do. 0: several dozen, or for
  /// a recurrent model, where each takes the memory of its state, 3 and one for every 8 sequences.
  int cached_prefixes = 0;

  /// The model gives a vector for each text, for an `embedder`, in place of logits. An encoder always does.
  bool embeddings = false;

  /// Makes the drafts: a DFlash drafter, a prediction head in a file of its own, or a smaller model with the same
  /// vocabulary. It implies `draft::model`, and is read only while the model loads.
  const checkpoint* draft_model = nullptr;

  /// The results of these layers, in rising order, go to `input::taps` under the name "layer".
  std::vector<int> tapped_layers{};

  tgraph::prefill_type prefill_type = prefill_type::automatic;

  // For a model that is larger than its GPU. By default it is fitted to the free memory.
  std::size_t gpu_memory = 0;  ///< The most bytes to take on each GPU, with CUDA's own. 0: nearly all that are free.
  int gpu_layers = -1;  ///< So many of the last layers run on the GPU, and the others on the CPU. -1: all that fit.
  /// The experts of so many of the first layers stay in host memory, where the GPU reads them. -1: those that must.
  int host_expert_layers = -1;
  /// The GPU keeps copies of so many of each such layer's experts: those that were chosen most of late. -1: all that
  /// fit, but none if only `host_expert_layers` is given.
  int cached_experts = -1;

  bool is_split() const { return !split.empty() || !ranks.empty(); }
};

}  // namespace tgraph
