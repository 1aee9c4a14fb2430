#pragma once

#include <tgraph/cuda/device/limits.hpp>
#include <tgraph/cuda/executor/planning/codebook_layout.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/plan/operands.hpp>

#include <new>
#include <span>

// The host's half of a stage: how its work and memory are divided. It needs neither nvcc nor a GPU.
namespace tgraph::gpu::detail {

inline constexpr int block_warps = 16;
inline constexpr int block_threads = 32 * block_warps;

/// For sums over a block: a float for each warp, twice, so that one sum can start while the last is still read.
inline constexpr int block_sum_bytes = 2 * block_warps * sizeof(float);

/// The most bytes that arrive in shared memory together.
inline constexpr int chunk_bytes = 18432;

/// A chunk is up to `1 << shift` tiles.
TGRAPH_HOST_DEVICE constexpr int chunk_shift_for(int tile_bytes) {
  int shift = 3;
  while (tile_bytes << shift > chunk_bytes) --shift;
  return shift;
}

/// Weights that a stage starts with. The kernel before it prefetches their beginnings into L2.
struct first_reads {
  const byte* starts[2];
  std::size_t bytes_each;
};

/// Where a stage that joins ranks has its cells in every rank's inbox.
struct exchange_place {
  int rank = 0;
  int ranks = 1;
  int turn = 0;  ///< Among the step's stages that do so.
  std::size_t first_cell = 0;
};

/// Of an expert in host memory. Kernels count its uses, and the host moves it.
struct alignas(4) cache_entry {
  static constexpr int no_slot = 0xffff;

  std::uint16_t slot = no_slot;
  std::uint16_t uses = 0;
};

/// Where a GPU has copies of a stage's matrices, which are in host memory. See `expert_cache_layout`.
struct expert_places {
  cache_entry* entries = nullptr;
  byte* slots[2] = {};
  byte* lanes[2] = {};
  bool is_cached = false;
  bool counts_uses = false;  ///< One stage of each layer does.
};

/// What a record is told when it is made.
struct stage_setting {
  const device_limits& gpu;
  int most_tokens;
  bool is_persistent;
  /// Global memory that only this stage uses while it runs. In the persistent kernel it starts as zeros.
  std::uintptr_t scratch;
  /// In a persistent step of one token, a norm is the prologue of the projection that follows and reads it. Each of
  /// that one's blocks works it out for itself, which spares the result a trip through L2.
  bool is_prologue = false;
  bool has_prologue = false;

  exchange_place exchange{};
  expert_places experts{};
  tgraph::prefill_type prefill_type = prefill_type::floating_point;
};

/// What it asks for.
struct stage_needs : stage_setting {
  std::size_t scratch_bytes = 0;
  int step_shared_bytes[most_decode_tokens + 1] = {};  ///< In the step kernel, beside the ring, by the step's tokens.
  int kernel_shared_bytes = 0;                         ///< The least with which its own kernels run.
  codebook_set codebooks{};
  first_reads reads{};
  int attention_bundles = 0;      ///< The blocks that it gives each `decode_task`.
  int least_streamed_tokens = 0;  ///< So many choose nearly all of its experts.
  bool is_projection = false;     ///< The stage before it may prepare its input.
  bool can_be_prologue = false;
  bool can_have_prologue = false;
  bool shares_experts = false;         ///< See `least_sorted_sequences`.
  bool needs_step_kernel = false;      ///< It has no kernel of its own.
  bool needs_kernel_boundary = false;  ///< It cannot run in the persistent kernel.
  bool takes_several_tokens = true;    ///< In the step kernel.

  void share_memory(std::invocable<int> auto bytes_for_tokens) {
    for (int tokens = 1; tokens <= most_decode_tokens; ++tokens) step_shared_bytes[tokens] = bytes_for_tokens(tokens);
  }
  int shared_bytes_for(int tokens) const { return step_shared_bytes[lesser(tokens, most_decode_tokens)]; }
};

/// What a GPU's kernels know of a stage. Each family of ops specialises it in a .hpp file, as a `stage_record` that
/// also takes `stage_needs&`. One that never runs in the step kernel derives from `kernel_boundary`.
template <operation Op> struct record;

struct kernel_boundary {};

/// The record of a stage that needs nothing but its views.
template <operation Op> struct plain_record : parameters<Op> {
  plain_record(const stage_operands& operands, stage_needs& /*needs*/) : parameters<Op>(operands) {}
};

/// What comes before each record.
struct alignas(16) stage_header {
  int op;  ///< Its `first_place` among the step kernel's.
};

/// A record with its type erased.
struct record_kind {
  int bytes;
  void (*write)(const stage_operands& operands, stage_needs& needs, void* to);
};

template <operation Op> constexpr record_kind record_kind_of() {
  static_assert(requires { sizeof(record<Op>); }, "tgraph: this op has no gpu body");
  static_assert(stage_record<record<Op>, stage_needs&>);
  return {sizeof(record<Op>), [](const stage_operands& operands, stage_needs& needs, void* to) {
            needs.needs_kernel_boundary = std::derived_from<record<Op>, kernel_boundary>;
            new (to) record<Op>(operands, needs);
          }};
}

template <class Stages> inline constexpr record_kind record_kinds[1] = {};
template <operation... Op>
inline constexpr record_kind record_kinds<type_list<Op...>>[sizeof...(Op)] = {record_kind_of<Op>()...};

/// A `program` with its types erased, as far as planning needs it.
struct recorded_program {
  std::span<const graph_view> graphs;
  std::span<const record_kind> kinds;
};

/// An architecture under the rules for decoding, and under those for steps of any length.
struct recorded_model {
  recorded_program decode;
  recorded_program prefill;
};

template <class Decode, class Prefill>
inline constexpr recorded_model recorded{{Decode::graphs, record_kinds<typename Decode::stages>},
                                         {Prefill::graphs, record_kinds<typename Prefill::stages>}};

/// A norm that the projection after it can run as its prologue. Where that is worth it for a plain `rms_norm`, a
/// rewrite has already made them one stage, and the code for prologues would only slow the others.
template <class Op>
concept prologue_op = std::derived_from<Op, normalises> && !std::same_as<Op, ops::rms_norm>;

}  // namespace tgraph::gpu::detail
