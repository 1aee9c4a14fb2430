#pragma once

#include <tgraph/cuda/executor/lowerings/run_boundary.cuh>
#include <tgraph/cuda/executor/lowerings/timeline.hpp>
#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/cuda/executor/planning/calibration.hpp>

#include <cstring>
#include <span>
#include <vector>

namespace tgraph::gpu::detail {

/// A short step as a cooperative kernel for each persistent run, with runs of kernels between them. Every row gets
/// logits, as that costs no more.
class persistent_lowering : public placed_plan {
 public:
  persistent_lowering(const step_plan& planned, std::span<const stage_kernels> kernels, step_kernel shared_kernel,
                      bool shares_gpu)
      : placed_plan(planned, kernels, shared_kernel), shares_gpu_(shares_gpu) {
    for (const run& part : plan.runs) {
      run_needs& own = runs_.emplace_back();
      if (part.how == lowering::kernels) own.boundary = boundary_of(plan, part);
      for (int tokens = 1; tokens <= plan.most_tokens; ++tokens) own.by_tokens[tokens] = plan.needs_of(part, tokens);
    }
  }

  /// `link` is null unless the kernel exchanges with other ranks.
  void start(std::span<const step_row> rows, bool keeps_logits, const launcher& launch, peer_link* link) {
    started_step step = begin(rows, keeps_logits, launch);
    abandoning_on_failure([&] {
      if (link != nullptr) {
        // Streams may share a queue of their GPU. A launch that waits there for earlier work, such as the clearing,
        // would also wait for a rank that is waiting for it.
        if (shares_gpu_) check(cudaStreamSynchronize(launch.stream), "preparing a step");
        step.peers = link->start_step(launch.stream);
      }
      for (std::size_t part = 0; part < runs_.size(); ++part) launch_run(part, step);
    });
  }

  /// Waits for all that was started.
  void finish(const launcher& launch) {
    abandoning_on_failure([&] { finish_step(launch.stream, launch.step); });
  }

  /// Finds the throttles for one token, and for as many as the model's steps are likely to have. It uses the first
  /// cells of the cache, which must be free.
  void calibrate(const bound_model& model, block_times* times, const launcher& launch) {
    check(cudaFuncSetAttribute(shared_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, launch.gpu.shared_bytes),
          "reserving shared memory");
    step_row rows[most_decode_tokens] = {};
    for (int i = 0; i < most_decode_tokens; ++i)
      rows[i] = {i % model.token_limit, 0, 1, {}};  // They choose other experts, and have a state to read.
    const std::size_t first = plan.runs[0].how == lowering::persistent ? 0 : 1;
    const auto best_for = [&](std::size_t tokens) {
      const auto time = [&](const throttle& tried, int stages) {
        const started_step step = begin({rows, tokens}, false, launch);
        if (first > 0) launch_run(0, step);
        step_arguments arguments = arguments_for(first, step);
        arguments.stages = stages;
        arguments.layout.ring.throttle = tried;
        arguments.times = times;
        launch_persistent(arguments, launch);
        finish(launch);
        word longest = 0;
        for (const block_times& each : std::span(times, launch.gpu.multiprocessors))
          longest = greater(longest, each.end - each.start);
        return longest;
      };
      const throttle best = best_throttle(launch.gpu, plan.runs[first].end - plan.runs[first].first, time);
      tags_.abandon_step();
      return best;
    };
    for_several_ = for_one_token_ = best_for(1);
    const int several = lesser(plan.most_tokens, model.info.sequences * model.info.snapshots);
    if (several > 1) for_several_ = best_for(several);
  }

  void time_stages(std::span<const step_row> rows, std::span<stage_report> reports,
                   const std::shared_ptr<allocator>& source, const launcher& launch) {
    const started_step step = begin(rows, false, launch);
    abandoning_on_failure([&] {
      for (std::size_t part = 0; part < runs_.size(); ++part) {
        if (plan.runs[part].how == lowering::persistent) {
          time_persistent(part, step, reports, source);
        } else {
          between_boundaries(part, step,
                             [&](const launcher& own) { time_kernels(plan.runs[part], own, own.tokens, reports); });
        }
      }
      finish_step(launch.stream, launch.step);
    });
  }

  peer_inboxes alone;  ///< With only this rank's inbox.

 private:
  struct run_needs {
    run_boundary boundary;
    step_kernel_needs by_tokens[most_decode_tokens + 1] = {};
  };

  struct started_step {
    std::span<const step_row> rows;
    bool keeps_logits;
    word tag;
    const launcher& launch;
    peer_inboxes peers;
  };

  started_step begin(std::span<const step_row> rows, bool keeps_logits, const launcher& launch) {
    const int tokens = static_cast<int>(rows.size());
    if (tags_.needs_clearing(tokens))
      check(cudaMemsetAsync(activations(), 0, plan.own_bytes, launch.stream), "clearing the work space");
    return {rows, keeps_logits, tags_.start_step(tokens), launch, alone};
  }

  void abandoning_on_failure(std::invocable auto action) try { action(); } catch (...) {
    tags_.abandon_step();
    throw;
  }

  void launch_run(std::size_t part, const started_step& step) const {
    if (plan.runs[part].how == lowering::persistent) return launch_persistent(arguments_for(part, step), step.launch);
    between_boundaries(part, step, [&](launcher own) {
      for (int index = plan.runs[part].first; index < plan.runs[part].end; ++index) {
        launch(index, step.keeps_logits, own);
        own.overlaps = step.launch.overlaps;
      }
    });
  }

  /// The launcher that `launch_kernels` gets does not overlap, as the step kernel reads the table before it waits.
  void between_boundaries(std::size_t part, const started_step& step,
                          std::invocable<const launcher&> auto launch_kernels) const {
    short_table table{};
    const step_signature signature = step_table{reinterpret_cast<byte*>(table.words)}.fill({step.rows, {}});
    launcher own = step.launch;
    own.use(own.table, signature);
    own.overlaps = false;
    const auto& [entering, leaving] = runs_[part].boundary;
    launch_retagging(*this, entering, 0, table, own.table.start, own);
    launch_kernels(own);
    if (!leaving.empty()) launch_retagging(*this, leaving, step.tag, table, nullptr, own);
  }

  step_arguments arguments_for(std::size_t part, const started_step& step) const {
    const device_limits& gpu = step.launch.gpu;
    const int tokens = static_cast<int>(step.rows.size());
    const step_kernel_needs& needs = runs_[part].by_tokens[tokens];
    step_arguments arguments{.records = record_on_device(plan.runs[part].first, step.keeps_logits),
                             .record_stride = plan.record_stride,
                             .stages = needs.stages,
                             .tokens = tokens,
                             .blocks_each = gpu.multiprocessors / tokens,
                             .tag = step.tag,
                             .tag_bits = tag_mask,
                             .layout = {needs, gpu.shared_bytes, tokens == 1 ? for_one_token_ : for_several_},
                             .step = step.launch.step,
                             .peers = step.peers};
    arguments.step.rows = nullptr;
    std::memcpy(arguments.rows, step.rows.data(), step.rows.size_bytes());
    return arguments;
  }

  void launch_persistent(step_arguments arguments, const launcher& launch) const {
    void* pointers[] = {&arguments};
    const dim3 blocks(launch.gpu.multiprocessors);
    const std::size_t bytes = launch.gpu.shared_bytes;
    // Cooperative kernels would take turns. Those of all the ranks fit the GPU together.
    check(shares_gpu_ ? cudaLaunchKernel(shared_kernel, blocks, threads_with_producer, pointers, bytes, launch.stream)
                      : cudaLaunchCooperativeKernel(shared_kernel, blocks, threads_with_producer, pointers, bytes,
                                                    launch.stream),
          "launching the persistent kernel");
  }

  void time_persistent(std::size_t part, const started_step& step, std::span<stage_report> reports,
                       const std::shared_ptr<allocator>& source) const {
    const cudaStream_t stream = step.launch.stream;
    step_arguments arguments = arguments_for(part, step);
    timeline marks(arguments.stages, step.launch.gpu.multiprocessors);
    const owned_bytes on_device = allocate_on_device(marks.bytes(), source);
    check(cudaMemsetAsync(on_device.get(), 0, marks.bytes(), stream), "clearing the timeline");
    arguments.is_timed = 1;
    arguments.timeline = reinterpret_cast<word*>(on_device.get());
    launch_persistent(arguments, step.launch);
    check(cudaMemcpyAsync(marks.data(), on_device.get(), marks.bytes(), cudaMemcpyDeviceToHost, stream),
          "reading the timeline");
    check(cudaStreamSynchronize(stream), "reading the timeline");
    marks.add_to(reports, std::span(plan.stages).subspan(plan.runs[part].first, arguments.stages));
  }

  bool shares_gpu_;
  std::vector<run_needs> runs_;
  step_tags tags_;
  throttle for_one_token_;
  throttle for_several_;
};

}  // namespace tgraph::gpu::detail
