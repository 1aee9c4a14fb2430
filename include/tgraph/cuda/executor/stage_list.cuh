#pragma once

#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/executor/step_kernel/kernel.cuh>

#include <new>
#include <span>
#include <type_traits>
#include <vector>

namespace tgraph::gpu::detail {

/// An op's body with its type erased.
struct stage_kind {
  int record_bytes;
  int place;  ///< In the step kernel.
  bool needs_kernel_boundary;
  void (*record)(operand_cursor operands, stage_needs& needs, void* to);
  void (*launch)(const void* record, int shared_bytes, const launcher& launch);
};

template <operation Op> constexpr stage_kind kind_of(int place) {
  static_assert(requires { sizeof(body<Op>); }, "tgraph: this op has no gpu body");
  static_assert(std::is_trivially_copyable_v<record_of<Op>>);
  return {sizeof(record_of<Op>), place, needs_kernel_boundary<Op>,
          [](operand_cursor operands, stage_needs& needs, void* to) { new (to) record_of<Op>(operands, needs); },
          [](const void* record, int shared_bytes, const launcher& launch) {
            launch_stage<Op>(*static_cast<const record_of<Op>*>(record), shared_bytes, launch);
          }};
}

/// An architecture under one rule set, with its types erased.
struct erased_program {
  std::span<const graph_view> graphs;
  std::span<const stage_kind> kinds;
  step_kernel kernel;
};

/// Every rule set uses the step kernel of the one for decoding.
template <operation... Op, operation... Decoding>
erased_program erase(std::span<const graph_view> graphs, type_list<Op...> /*stages*/,
                     type_list<Decoding...> /*decoding*/) {
  static constexpr stage_kind kinds[] = {kind_of<Op>(first_place<stand_in<Op>, stand_in<Decoding>...>())...};
  return {graphs, kinds, run_step<stand_in<Decoding>...>};
}

/// A step's records, a fixed distance apart, and the work space that they address: activations, and then scratch.
class stage_list {
 public:
  stage_list(const bound_model& model, const erased_program& program, const card& card, int tokens,
             memory_plan::policy buffers)
      : model_(&model),
        kinds_(program.kinds),
        kernel_(program.kernel),
        stages_(list_stages(model, program.graphs)),
        memory_(model, stages_, tokens, buffers),
        needs_{card.multiprocessors, card.shared_bytes, tokens, buffers == memory_plan::reuse, 0} {
    for (const stage_kind& kind : kinds_)
      stride_ = greater<std::size_t>(stride_, round_up(sizeof(stage_header) + kind.record_bytes, 128));
    records_.resize(stride_ * stages_.size());
    reads_.resize(stages_.size() + 1);
    write_records({std::vector<std::uintptr_t>(model.matrices.size())});
  }

  void place(const addresses& where, std::uintptr_t records_on_device, cudaStream_t stream) {
    write_records(where);
    on_device_ = pointer_to<byte>(records_on_device);
    check(cudaMemcpyAsync(on_device_, records_.data(), records_.size(), cudaMemcpyHostToDevice, stream),
          "copying the plan");
  }

  void launch(std::size_t index, launcher launch) const {
    const named_range range(stages_[index].name);
    launch.next_reads = reads_[index + 1];
    launch.shared_kernel = kernel_;
    launch.codebooks = header(index).codebooks;
    launch.record = on_device_ + index * stride_;
    launch.record_bytes = static_cast<int>(stride_);
    kinds_[stages_[index].op].launch(&header(index) + 1, header(index).shared_bytes_for(launch.tokens), launch);
  }

  const stage_header& header(std::size_t index) const {
    return *reinterpret_cast<const stage_header*>(&records_[index * stride_]);
  }

  /// The first matrix that a step streams, or null.
  const byte* first_weights() const {
    for (const first_reads& each : reads_)
      if (each.starts[0] != nullptr) return each.starts[0];
    return nullptr;
  }

  std::span<const stage> stages() const { return stages_; }
  std::size_t records_bytes() const { return records_.size(); }
  const byte* records_on_device() const { return on_device_; }
  step_kernel kernel() const { return kernel_; }
  bool takes_several_tokens() const { return takes_several_tokens_; }
  const memory_plan& memory() const { return memory_; }
  std::size_t stride() const { return stride_; }
  std::size_t work_space_bytes() const { return round_up(bytes_, 256); }

 private:
  void write_records(const addresses& where) {
    std::size_t scratch_offset = bytes_ = memory_.bytes;
    for (std::size_t index = 0; index < stages_.size(); ++index) {
      const stage& current = stages_[index];
      stage_needs needs = needs_;
      needs.scratch_address = where.work_space + scratch_offset;
      if (current.is_in_head()) needs.most_tokens = lesser(needs.most_tokens, most_outputs);
      byte* entry = &records_[index * stride_];
      kinds_[current.op].record({*model_, current, memory_, where}, needs, entry + sizeof(stage_header));
      new (entry)
          stage_header{kinds_[current.op].place, needs.shared_bytes, needs.shared_bytes_a_token,
                       needs.needs_kernel_boundary || kinds_[current.op].needs_kernel_boundary, needs.codebooks};
      takes_several_tokens_ = takes_several_tokens_ && needs.takes_several_tokens;
      reads_[index] = needs.reads;
      bytes_ = greater(bytes_, scratch_offset + round_up(needs.scratch_bytes, 256));
      if (!needs.has_own_kernels) scratch_offset = bytes_;
    }
  }

  const bound_model* model_;
  std::span<const stage_kind> kinds_;
  step_kernel kernel_;
  std::vector<stage> stages_;
  memory_plan memory_;
  stage_needs needs_;
  std::size_t stride_ = 0;
  std::size_t bytes_ = 0;
  std::vector<byte> records_;
  byte* on_device_ = nullptr;
  bool takes_several_tokens_ = true;
  std::vector<first_reads> reads_;
};

}  // namespace tgraph::gpu::detail
