#pragma once

#include <tgraph/backend/ordered_cells.hpp>
#include <tgraph/base/clock.hpp>
#include <tgraph/cpu/executor.hpp>
#include <tgraph/cpu/memory.hpp>
#include <tgraph/plan/describe.hpp>

#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace tgraph::cpu::detail {

/// A model's stages and the memory that they need, before any is allocated. Matrices stay where the file is mapped.
struct schedule {
  bound_model model;
  const stage_kind* kinds;
  tgraph::detail::plan plan;
  int threads;
  std::vector<byte> records;
  scratch_size scratch;
  plan_report report;

  schedule(bound_model bound, const compiled_program& code, const options& wanted)
      : model(std::move(bound)),
        kinds(code.kinds),
        plan(make_plan(model, code.graphs, model.info.batch, memory_reuse::allowed)),
        threads(wanted.threads > 0 ? wanted.threads : usable_cores()),
        report{model.info,
               {model.constants.size(), model.cache.bytes},
               describe_stages(model, code.graphs),
               describe_stages(model, code.graphs)} {
    write_records(buffer_table(model));
    report.model.device = "cpu";
    report.free_bytes = installed_memory();
    report.model.lowering = "threads";
    for (std::size_t i = 0; i < model.matrices.size(); ++i)
      if (model.find_borrowed(i) == nullptr) report.memory.weights += model.matrices[i].bytes.size();
    report.memory.work_space = logits_offset() + sizeof(float) * model.info.logit_rows * model.info.vocabulary;
  }

  // The work space is the activations, the scratch and then the logits.
  std::size_t scratch_offset(int thread) const {
    return plan.activation_bytes + scratch.shared + thread * scratch.each_thread;
  }
  std::size_t logits_offset() const { return scratch_offset(threads); }

  void write_records(buffer_table buffers) {
    for (int i = 0; i < std::ssize(model.matrices); ++i)
      buffers.place(first_matrix_buffer + i, model.matrices[i].bytes.data());
    buffers.place(constants_buffer, model.constants.data());
    std::size_t used = 0;
    for (const stage& each : plan.stages) {
      const stage_kind& kind = kinds[each.kind];
      records.resize(used + kind.record_bytes);
      const scratch_size needed = kind.record({each, buffers, model.peers.get()}, each.most_tokens, &records[used]);
      scratch = {greater(scratch.shared, round_up(needed.shared, 64)),
                 greater(scratch.each_thread, round_up(needed.each_thread, 64))};
      used += kind.record_bytes;
    }
  }
};

/// A `cache_memory`.
struct host_cache : ordered_cells {
  byte* start;

  void read(std::size_t offset, std::span<byte> to) const { std::memcpy(to.data(), start + offset, to.size()); }
  void write(std::size_t offset, std::span<const byte> from) const {
    std::memcpy(start + offset, from.data(), from.size());
  }
};

class executor final : public tgraph::detail::backend {
 public:
  executor(bound_model bound, const compiled_program& code, const options& wanted)
      : schedule_(std::move(bound), code, wanted),
        memory_(writable_bytes(schedule_.report.memory)),
        work_space_(memory_.address() + schedule_.model.cache.bytes),
        page_tables_(cache_sizes(schedule_.model.info).table_entries()),
        embedding_rows_(schedule_.model.info.batch),
        embeddings_(schedule_.model.embedding_floats()),
        fed_(schedule_.model.fed_floats()),
        hidden_(schedule_.model.hidden_floats()),
        taps_(schedule_.model.tap_floats()),
        output_rows_(schedule_.model.info.logit_rows),
        prefill_type_(wanted.prefill_type),
        threads_(schedule_.threads) {
    embedding_rows = embedding_rows_;
    embeddings = embeddings_;
    fed = fed_;
    hidden = hidden_;
    taps = taps_;
    buffer_table buffers(schedule_.model);
    buffers.place(cache_buffer, memory_.address());
    buffers.place(activations_buffer, work_space_);
    buffers.place(logits_buffer, work_space_ + schedule_.logits_offset());
    buffers.place(hidden_buffer, hidden.data());
    buffers.place(taps_buffer, taps.data());
    buffers.place(fed_buffer, fed.data());
    buffers.place(embedding_rows_buffer, static_cast<const void*>(embedding_rows_.data()));
    schedule_.write_records(buffers);
    report = schedule_.report;
    token_limit = schedule_.model.token_limit;
    look_up = schedule_.model.look_up;
  }

  std::span<const float> run(const step& step) override {
    step_ = step;
    threads_.run([](void* self, int thread) { static_cast<executor*>(self)->run_stages(thread); }, this);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return {pointer_to<float>(work_space_ + schedule_.logits_offset()), step.outputs.size() * report.model.vocabulary};
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    timed_ = stages.data();
    run(step);
    timed_ = nullptr;
  }

  void map_page(std::size_t entry, int page) override { page_tables_[entry] = page; }

  void copy_block(block_kind kind, int from, int to) override {
    for (const cache_extent& extent : schedule_.model.cache.extents) {
      byte* start = pointer_to<byte>(memory_.address() + extent.offset);
      if (extent.kind == kind)
        std::memcpy(start + to * extent.block_bytes, start + from * extent.block_bytes, extent.block_bytes);
    }
  }

  void transfer(cache_transfer& pass) override {
    transfer_cache(schedule_.model.cache, host_cache{{}, pointer_to<byte>(memory_.address())}, pass);
  }

 private:
  static std::size_t writable_bytes(const memory_report& needed) {
    require(needed.cache + needed.work_space <= installed_memory(), error_kind::out_of_memory,
            "too little memory: the cache needs ", needed.cache >> 20, " MiB and the work space ",
            needed.work_space >> 20, " MiB, but this machine has ", installed_memory() >> 20,
            " MiB; use a shorter context, a smaller batch or fewer sequences");
    return needed.cache + needed.work_space;
  }

  void run_stages(int thread) {
    context context{threads_,
                    thread,
                    static_cast<int>(step_.rows.size()),
                    step_.rows.data(),
                    page_tables_.data(),
                    cache_sizes(schedule_.model.info).table_size,
                    pointer_to<byte>(work_space_ + schedule_.plan.activation_bytes),
                    pointer_to<byte>(work_space_ + schedule_.scratch_offset(thread)),
                    &failure_,
                    prefill_type_};
    const byte* record = schedule_.records.data();
    for (const stage& each : schedule_.plan.stages) {
      if (each.is_in_head && context.rows != output_rows_.data()) {
        if (step_.outputs.empty()) return;
        if (thread == 0) keep_only_outputs();
        threads_.sync();
        context.tokens = static_cast<int>(step_.outputs.size());
        context.rows = output_rows_.data();
      }
      const stage_kind& kind = schedule_.kinds[each.kind];
      const bool is_timed = thread == 0 && timed_ != nullptr;
      const double start = is_timed ? microseconds_now() : 0;
      kind.run(record, context);
      record += kind.record_bytes;
      threads_.sync();
      if (is_timed) timed_[each.kind].microseconds += microseconds_now() - start;
    }
  }

  /// Moves the rows whose logits are wanted to the front, so that the head sees no others.
  void keep_only_outputs() {
    const std::size_t stride = schedule_.plan.head_input.token_stride;
    auto* rows = pointer_to<float>(work_space_ + schedule_.plan.head_input.data.offset);
    for (std::size_t i = 0; i < step_.outputs.size(); ++i) {
      std::memmove(rows + i * stride, rows + step_.outputs[i] * stride, stride * sizeof(float));
      output_rows_[i] = step_.rows[step_.outputs[i]];
    }
  }

  schedule schedule_;
  pages memory_;
  std::uintptr_t work_space_;
  std::vector<int> page_tables_;
  std::vector<const float*> embedding_rows_;
  std::vector<float> embeddings_;
  std::vector<float> fed_;
  std::vector<float> hidden_;
  std::vector<float> taps_;
  step step_;
  std::exception_ptr failure_;
  stage_report* timed_ = nullptr;
  std::vector<step_row> output_rows_;
  tgraph::prefill_type prefill_type_;
  thread_pool threads_;
};

TGRAPH_COMPILED_ONCE std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_program& code,
                                                            const options& wanted) {
  refuse_target(wanted);
  return std::make_unique<executor>(std::move(bound), code, wanted);
}

TGRAPH_COMPILED_ONCE plan_report describe_executor(bound_model&& bound, const compiled_program& code,
                                                   const options& wanted) {
  return schedule(std::move(bound), code, wanted).report;
}

}  // namespace tgraph::cpu::detail
