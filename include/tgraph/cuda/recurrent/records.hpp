#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/recurrent.hpp>

namespace tgraph::gpu::detail {

template <> struct record<ops::store_state> : plain_record<ops::store_state>, kernel_boundary {
  using plain_record::plain_record;  // Only a kernel's end tells it that the old state has been read.
};

template <operation Op>
  requires std::derived_from<Op, ops::any_convolution> || std::derived_from<Op, ops::any_gated_convolution>
struct record<Op> : plain_record<Op> {
  using plain_record<Op>::plain_record;
};

template <operation Op>
  requires std::derived_from<Op, ops::any_unit_convolution>
struct record<Op> : plain_record<Op>, kernel_boundary {
  using plain_record<Op>::plain_record;
};

inline constexpr int chunk_tokens = 64;

/// Which tokens are taken in chunks, and where those are kept. A chunk's place is its first token over 64.
struct chunk_plan {
  static constexpr int terms_bytes = 11520;
  static constexpr int keys_bytes(int size) { return 4 * chunk_tokens * size; }
  /// A chunk in the scan's shared memory, with its mbarrier.
  static constexpr int buffer_bytes(int size) { return terms_bytes + keys_bytes(size) + 8; }

  byte* scratch = nullptr;
  int places = 0;  ///< None if all tokens go one by one.
  int snapshots = 0;

  chunk_plan(const delta_net_parameters& stage, stage_needs& needs) {
    const delta_core& core = stage.core;
    const auto has_pairs = [](const input_view& x) { return x.layout.is_dense() && address_of(x.data) % 8 == 0; };
    if ((core.size != 64 && core.size != 128) || core.gates_a_head != 1) return;
    if (!has_pairs(stage.queries) || !has_pairs(stage.keys)) return;
    scratch = pointer_to<byte>(needs.scratch);
    places = needs.most_tokens / chunk_tokens;
    snapshots = core.snapshots;
    needs.scratch_bytes =
        std::size_t{1} * places * (core.value_heads * terms_bytes + core.key_heads * keys_bytes(core.size));
    needs.kernel_shared_bytes = buffer_bytes(core.size);
  }

  /// For a sequence with so many tokens in the step. Only the end of its last chunk can be a snapshot.
  TGRAPH_HOST_DEVICE int chunks(int tokens) const {
    return places == 0 ? 0 : greater(tokens - snapshots + 1, 0) / chunk_tokens;
  }
};

template <operation Op>
  requires std::same_as<Op, ops::gated_delta_net> || std::same_as<Op, ops::stored_delta_net>
struct record<Op> : parameters<Op>, kernel_boundary {
  chunk_plan plan;

  record(const stage_operands& operands, stage_needs& needs) : parameters<Op>(operands), plan(*this, needs) {}
};

struct mixer_shape {
  static constexpr int parts = 4;  ///< Of a head that several blocks share.
  static constexpr int shared_bytes = 10432;
};

template <class Queries, class Keys, class Values>
struct record<ops::delta_mixer<Queries, Keys, Values>> : parameters<ops::delta_mixer<Queries, Keys, Values>> {
  float* inboxes;  ///< [token][head][reading part][writing part]: sums of squares.

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<ops::delta_mixer<Queries, Keys, Values>>(operands), inboxes(pointer_to<float>(needs.scratch)) {
    needs.scratch_bytes =
        sizeof(float) * most_decode_tokens * this->core.value_heads * mixer_shape::parts * mixer_shape::parts;
    needs.share_memory([](int /*tokens*/) { return mixer_shape::shared_bytes; });
    needs.needs_step_kernel = true;
  }
};

}  // namespace tgraph::gpu::detail
