#pragma once

#include <tgraph/cuda/executor/planning/step_plan.hpp>
#include <tgraph/ops/collectives.hpp>

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

namespace tgraph::gpu::detail {

TGRAPH_COMPILED_ONCE int least_shared_bytes(const stage_needs& needs, int record_stride) {
  if (!needs.needs_step_kernel) return needs.kernel_shared_bytes;
  return step_kernel_needs{needs.shared_bytes_for(needs.most_tokens), record_stride, 1, needs.codebooks}.least_bytes();
}

TGRAPH_COMPILED_ONCE step_plan::step_plan(const bound_model& model, const recorded_program& program,
                                          const device_limits& gpu, int tokens, lowering how)
    : plan(make_plan(model, program.graphs, tokens,
                     how == lowering::persistent ? memory_reuse::never : memory_reuse::allowed)),
      most_tokens(tokens),
      expert_cache(model),
      model_(&model),
      gpu_(&gpu),
      kinds_(program.kinds),
      scratch_offsets_(stages.size()),
      exchanges_(stages.size()) {
  for (const record_kind& kind : kinds_)
    record_stride = greater(record_stride, round_up(static_cast<int>(sizeof(stage_header)) + kind.bytes, 128));
  for (const stage& each : stages) cache_uses.push_back(expert_cache.use_of(each));
  const int count = static_cast<int>(stages.size());
  runs = {{how, 0, count}};
  measure();

  if (how == lowering::persistent) {
    place_exchanges();
    std::vector<std::string> obstacles(count);
    for (int index = 0; index < count; ++index) obstacles[index] = obstacle_to_persistence(index);
    runs = cut_into_runs(obstacles);
    measure();
    while (most_tokens > 1 && !suits_persistent_runs(most_tokens)) --most_tokens;
  }
  for (int index = 0; index < count; ++index) {
    const int least = least_shared_bytes(needs[index], record_stride);
    require(least <= gpu.shared_bytes, error_kind::device_failure, "the stage \"", stages[index].name, "\" in ",
            stages[index].section, " needs ", least, " bytes of shared memory, but the ", gpu.name, " has ",
            gpu.shared_bytes);
  }
}

TGRAPH_COMPILED_ONCE step_plan::records step_plan::write_records(const buffer_table& buffers,
                                                                 std::uintptr_t kernel_scratch) const {
  records written{std::vector<byte>(records_bytes()), {}};
  int counted_layer = none;
  for (const run& part : runs)
    for (int index = part.first; index < part.end; ++index) {
      const bool is_persistent = part.how == lowering::persistent;
      const std::uintptr_t scratch =
          is_persistent ? address_of(buffers.pointer<byte>({activations_buffer, scratch_offsets_[index]}))
                        : kernel_scratch;
      written.needs.push_back({{*gpu_, stages[index].most_tokens, is_persistent, scratch, is_prologue(part, index),
                                is_prologue(part, index - 1), exchanges_[index]}});
      if (!stages[index].is_in_head) written.needs.back().prefill_type = model_->prefill_type;
      if (const auto& use = cache_uses[index]) {
        expert_places& places = written.needs.back().experts = expert_cache.places_of(*use, buffers);
        places.counts_uses = std::exchange(counted_layer, use->layer) != use->layer;
      }
      kinds_[stages[index].kind].write({stages[index], buffers, model_->peers.get()}, written.needs.back(),
                                       &written.bytes[index * record_stride + sizeof(stage_header)]);
    }
  return written;
}

TGRAPH_COMPILED_ONCE bool step_plan::is_prologue(const run& part, int index) const {
  if (part.how != lowering::persistent || needs.empty() || index < part.first || index + 1 >= part.end ||
      !needs[index].can_be_prologue || !needs[index + 1].can_have_prologue)
    return false;
  const stage_operand& result = stages[index].results[0];
  const stage_operand& input = stages[index + 1].operands[0];
  return result.is_activation() && input.activation == result.activation && input.shape == result.shape;
}

/// Reductions of one size take turns with two sets of cells. A gather has a set of its own.
TGRAPH_COMPILED_ONCE void step_plan::place_exchanges() {
  const rank_place& own = model_->place;
  std::map<std::size_t, std::array<std::optional<std::size_t>, 2>> sets;
  int turn = 0;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const stage& each = stages[index];
    if (!each.joins_ranks) continue;
    const bool gathers = each.name == std::string_view(ops::all_gather::name);
    const std::size_t cells =
        std::size_t{1} * each.most_tokens * each.results[0].shape.size() * (gathers ? 1 : own.ranks);
    auto& [older, newer] = sets[gathers ? ~index : cells];
    if (!older) older = std::exchange(inbox_cells, inbox_cells + cells);
    exchanges_[index] = {own.rank, own.ranks, turn++, *older};
    std::swap(older, newer);
  }
}

TGRAPH_COMPILED_ONCE void step_plan::measure() {
  needs = write_records(buffer_table(*model_), 0).needs;
  own_bytes = round_up(activation_bytes, 256);
  kernel_scratch_bytes = 0;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const std::size_t bytes = round_up(needs[index].scratch_bytes, 256);
    scratch_offsets_[index] = own_bytes;
    if (needs[index].is_persistent) {
      own_bytes += bytes;
    } else {
      kernel_scratch_bytes = greater(kernel_scratch_bytes, bytes);
    }
  }
}

TGRAPH_COMPILED_ONCE step_kernel_needs step_plan::needs_of(const run& part, int tokens) const {
  step_kernel_needs all{0, record_stride, part.end - part.first};
  for (int index = part.first; index < part.end; ++index) {
    all.stage_bytes = greater(all.stage_bytes, needs[index].shared_bytes_for(tokens));
    all.codebooks.add(needs[index].codebooks);
  }
  return all;
}

/// A stage must fit beside the codebooks of any other, so that every run of such stages fits.
TGRAPH_COMPILED_ONCE std::string step_plan::obstacle_to_persistence(int index) const {
  step_kernel_needs beside_all = needs_of(runs[0], 1);
  beside_all.stage_bytes = needs[index].shared_bytes_for(1);
  const char* problem = needs[index].needs_kernel_boundary              ? "needs a kernel of its own"
                        : beside_all.least_bytes() > gpu_->shared_bytes ? "needs too much shared memory"
                                                                        : nullptr;
  if (problem == nullptr) return {};
  return concatenate("the stage \"", stages[index].name, "\" in ", stages[index].section, " ", problem);
}

TGRAPH_COMPILED_ONCE bool step_plan::suits_persistent_runs(int tokens) const {
  for (const stage_needs& each : needs)
    if (each.is_persistent && !each.takes_several_tokens) return false;
  for (const run& part : runs)
    if (part.how == lowering::persistent && needs_of(part, tokens).least_bytes() > gpu_->shared_bytes) return false;
  return true;
}

TGRAPH_COMPILED_ONCE bool step_plan::has_persistent_run() const {
  for (const run& part : runs)
    if (part.how == lowering::persistent) return true;
  return false;
}

}  // namespace tgraph::gpu::detail
