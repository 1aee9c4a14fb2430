#pragma once

#include <tgraph/cuda/executor/executor.cuh>
#include <tgraph/cuda/executor/lowerings/graph_cache.cuh>
#include <tgraph/cuda/executor/lowerings/kernels_lowering.cuh>
#include <tgraph/cuda/executor/lowerings/persistent_lowering.cuh>
#include <tgraph/cuda/executor/memory/device_cache.cuh>
#include <tgraph/cuda/executor/memory/weights.cuh>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tgraph::gpu::detail {

/// Runs a `model_plan`. `load` allocates all that it will ever need.
class executor final : public backend {
 public:
  executor(bound_model&& bound, const compiled_model& code, const options& wanted)
      : plan_(std::move(bound), code.records, current_gpu(), wanted.lowering),
        weights_(model_, plan_.weights, device_),
        decode_(plan_.decode, code.decode, code.shared_kernel, model_.peers.get()),
        prefill_(plan_.prefill, code.prefill, code.shared_kernel, model_.peers.get()),
        may_fall_back_(wanted.lowering == lowering::automatic),
        source_(wanted.allocator) {
    if (plan_.persistent)
      persistent_.emplace(*plan_.persistent, code.decode, code.shared_kernel, model_.place.sharers > 1);
    report = plan_.report;
    token_limit = model_.token_limit;
    look_up = model_.look_up;
  }

  /// A host's allocator does not wait for kernels, as cudaFree does.
  ~executor() override {
    if (stream_ != nullptr && cudaStreamSynchronize(stream_) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  void load(const options& wanted, sampling_kernels sample) {
    const named_range range("tgraph: load");
    own_stream_ = make_stream();
    stream_ = wanted.stream != nullptr ? wanted.stream : own_stream_.get();
    buffer_table buffers = allocate(sample);
    weights_.upload({plan_.weights.piece_bytes, pinned_.get(), pointer_to<byte>(on_device_.shared), stream_},
                    wanted.progress, buffers);
    plan_.model.storage.clear();
    if (experts_) experts_->fill(stream_);
    std::memset(pointer_to<byte>(on_host_.samples), 0, on_host_.end - on_host_.samples);
    check(cudaMemsetAsync(memory_.get(), 0, on_device_.end - on_device_.caches, stream_), "clearing the cache");

    // Decoding's logits cross while the head is still running. Prefill's are too many for that.
    const logits_places when_decoding{on_host_.logits, on_device_.logits};
    bump_allocator records{on_device_.records};
    buffers.place(activations_buffer, on_device_.shared);
    prefill_.place(buffers, on_device_.shared + plan_.prefill.own_bytes, {on_device_.logits, on_device_.logits},
                   records, stream_);
    decode_.place(buffers, on_device_.shared + plan_.decode.own_bytes, when_decoding, records, stream_);
    if (persistent_) {
      buffers.place(activations_buffer, on_device_.persistent);
      persistent_->place(buffers, on_device_.shared, when_decoding, records, stream_);
      persistent_->alone.of_rank[model_.place.rank] = on_device_.inbox;
      try {  // A share of a GPU, as under MPS, cannot hold all its blocks.
        persistent_->calibrate(model_, on_host_.times, persistent_launcher());
      } catch (const error& failure) {
        if (!fall_back(failure)) throw;
      }
      if (experts_) experts_->send_table(stream_);
    }
    if (link_ != nullptr)
      link_->join(on_device_.inbox, plan_.work_space.inbox, persistent_ ? persistent_->plan.most_tokens : 0);
  }

  void start(const step& step) override {
    const device_scope scope(device_);
    start_step(step, true);
  }

  void finish() override {
    const device_scope scope(device_);
    finish_steps();
  }

  void write_fed(int row, std::span<const float> values) override {
    if (!model_.has_device_fed()) return backend::write_fed(row, values);
    const device_scope scope(device_);
    check(cudaMemcpyAsync(on_device_.received + std::size_t{1} * row * model_.fed_size, values.data(),
                          values.size_bytes(), cudaMemcpyDefault, stream_),
          "copying fed vectors");
  }

  void read_result(std::span<const float> from, float* to) override {
    if (!model_.has_device_taps) return backend::read_result(from, to);
    const device_scope scope(device_);
    check(cudaMemcpyAsync(to, from.data(), from.size_bytes(), cudaMemcpyDefault, stream_), "copying taps");
    check(cudaStreamSynchronize(stream_), "copying taps");
  }

  void pass_on(backend& next, int rows) override {
    const auto& other = static_cast<const executor&>(next);
    const device_scope scope(device_);
    check(cudaMemcpyPeerAsync(other.on_device_.received, other.device_, on_device_.sent, device_,
                              sizeof(float) * rows * model_.info.hidden_size, stream_),
          "copying to the next rank");
    check(cudaEventRecord(step_ends_[0].get(), stream_), "recording an event");
    check(cudaStreamWaitEvent(other.stream_, step_ends_[0].get()), "waiting for another rank");
  }

  std::span<const float> run(const step& step) override {
    const device_scope scope(device_);
    const named_range range("tgraph: step");
    start_step(step, false);
    finish_steps();
    if (suits_persistent_kernel(step)) keep_only_outputs(step);
    return {on_host_.logits, step.outputs.size() * model_.info.vocabulary};
  }

  void sample(const step& step, std::span<const sample_plan> samples, std::span<outcome> outcomes) override {
    if (!samples.empty() && std::ranges::none_of(samples, device_sampler::can_make, &sample_plan::rule))
      return backend::sample(step, samples, outcomes);
    const device_scope scope(device_);
    const named_range range("tgraph: step");
    const std::size_t size = model_.info.vocabulary;
    const logits_finder logits_of = logits_in(step);
    start_step(step, true);
    if (samples.empty()) {
      for (int output = 0; output < std::ssize(outcomes); ++output)
        outcomes[output] = {.logits = {logits_of(output), size}};
      return finish_steps();
    }
    if (step.finish_masks) step.finish_masks();
    await(samples_.start(samples, logits_of, launcher_for({})), outcomes);

    bool needs_host = false;
    for (int output = 0; output < std::ssize(samples); ++output) {
      outcome& found = outcomes[output];
      if (found.id != no_token || !found.shortlist.empty()) continue;
      fetch_logits(output, logits_of(output), 1, stream_);
      found.logits = {on_host_.logits + output * size, size};
      needs_host = true;
    }
    if (needs_host) finish_steps();
  }

  bool can_queue(const sample_rule& rule) const override { return device_sampler::always_picks(rule); }

  int enqueue(const step& step, std::span<const sample_plan> samples) override {
    const device_scope scope(device_);
    const named_range range("tgraph: queue a step");
    start_step(step, true);
    launcher launch = launcher_for({});
    if (suits_persistent_kernel(step))  // Memory need not rest during the samples, as another step follows.
      launch.next_reads = weights_.run_from(persistent_->first_weights(), plan_.gpu.l2_bytes / 3);
    const int ticket = samples_.start(samples, logits_in(step), launch);
    if (samples.empty()) check(cudaEventRecord(step_ends_[ticket].get(), stream_), "recording an event");
    return ticket;
  }

  /// A sample's result comes after any alarm of its step.
  void await(int ticket, std::span<outcome> outcomes) override {
    const device_scope scope(device_);
    if (outcomes.empty()) check(cudaEventSynchronize(step_ends_[ticket].get()), "running a step");
    for (int output = 0; output < std::ssize(outcomes); ++output)
      outcomes[output] = samples_.await(ticket, output, stream_);
    if (*static_cast<volatile word*>(on_host_.alarm) != no_alarm) finish_steps();
  }

  matrix_copy lend(const stored_tensor& matrix, int gpu) const override { return weights_.lend(matrix, gpu); }

  bool is_on_device(const void* data) const override {
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, data), "examining an input");
    if (found.type != cudaMemoryTypeDevice) return false;
    require(found.device == device_, "an input is on GPU ", found.device, ", but the model on GPU ", device_);
    return true;
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    run(step);
    const device_scope scope(device_);
    const int tokens = static_cast<int>(step.rows.size());
    if (suits_persistent_kernel(step))
      return persistent_->time_stages(step.rows, stages, source_, persistent_launcher());
    const kernels_lowering& kernels = tokens <= most_decode_tokens ? decode_ : prefill_;
    kernels.time_kernels(kernels.plan.runs[0], launcher_for(last_signature_), 1, stages);
  }

  void map_page(std::size_t entry, int page) override {
    if (cache_->must_send_pages()) {
      const device_scope scope(device_);
      cache_->send_pages();
    }
    cache_->map_page(entry, page);
  }

  void copy_block(block_kind kind, int from, int to) override {
    const device_scope scope(device_);
    cache_->copy_block(kind, from, to);
  }

  void transfer(cache_transfer& pass) override {
    const device_scope scope(device_);
    transfer_cache(model_.cache, *cache_, pass);
  }

 private:
  /// Where a step leaves its outputs' logits on the device.
  struct logits_finder {
    const float* start;
    std::size_t size;
    std::span<const int> rows;  ///< Empty if only the outputs have any.

    const float* operator()(int output) const { return start + (rows.empty() ? output : rows[output]) * size; }
  };

  logits_finder logits_in(const step& step) const {
    return {on_device_.logits, std::size_t{1} * model_.info.vocabulary,
            step.outputs.first(suits_persistent_kernel(step) ? step.outputs.size() : 0)};
  }

  bool is_short_as_long(const step& step) const {
    return plan_.sorts_short_steps && step.rows.size() >= least_sorted_sequences &&
           step.rows.size() <= most_decode_tokens && std::ranges::none_of(step.rows, &step_row::earlier);
  }

  bool suits_persistent_kernel(const step& step) const {
    return persistent_ &&
           std::ssize(step.rows) <= (link_ != nullptr ? link_->most_tokens() : persistent_->plan.most_tokens) &&
           !is_short_as_long(step);
  }

  /// Leaves all later steps to the kernels lowering, unless the options insist on the persistent kernel.
  bool fall_back(const error& cause) {
    if (!may_fall_back_ || !persistent_) return false;
    persistent_.reset();
    if (link_ != nullptr) link_->give_up();
    plan_.report_kernels(report, cause.what());
    return true;
  }

  void keep_only_outputs(const step& step) {
    const std::size_t size = model_.info.vocabulary;
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      if (std::cmp_not_equal(step.outputs[i], i))
        std::memcpy(on_host_.logits + i * size, on_host_.logits + step.outputs[i] * size, size * sizeof(float));
  }

  launcher persistent_launcher() const { return launcher_on(plan_.own_part, {}, nullptr); }

  launcher launcher_for(step_signature step, cudaStream_t stream = nullptr) const {
    return launcher_on(plan_.gpu, step, stream);
  }

  launcher launcher_on(const device_limits& gpu, step_signature step, cudaStream_t stream) const {
    launcher launch{gpu,
                    stream != nullptr ? stream : stream_,
                    {.page_tables = on_device_.page_tables,
                     .table_size = cache_sizes(model_.info).table_size,
                     .counters = on_device_.counters,
                     .alarm = {on_device_.alarm, on_host_.alarm}}};
    launch.use(on_device_.table, step);
    // A kernel that started early would wait on multiprocessors that another rank's persistent kernel needs.
    if (link_ != nullptr && model_.place.sharers > 1) launch.overlaps = false;
    return launch;
  }

  /// An integrated GPU shares the host's memory. CUDA does not count the page cache as free there, though it gives way.
  void check_free_memory() const {
    if (source_ || plan_.gpu.is_integrated) return;
    const memory_report& needed = report.memory;
    const std::size_t free = plan_.gpu.free_bytes;
    require(needed.total() <= free, error_kind::out_of_memory, "too little memory: the weights need ",
            needed.weights >> 20, " MiB, the cache ", needed.cache >> 20, " MiB and the work space ",
            needed.work_space >> 20, " MiB, but the ", plan_.gpu.name, " has ", free >> 20,
            " MiB free; use a shorter context, a smaller model or the CPU");
  }

  buffer_table allocate(sampling_kernels sample) {
    check_free_memory();
    buffer_table buffers(model_);
    weights_.allocate(source_, buffers);
    if (plan_.decode.expert_cache.bytes > 0)
      streamer_.emplace(experts_.emplace(plan_.decode.expert_cache, source_, buffers), plan_.prefill);
    memory_ = allocate_on_device(report.memory.cache + report.memory.work_space, source_);
    on_device_ = {{address_of(memory_.get())}, model_, plan_.work_space};
    pinned_ = allocate_pinned(report.memory.pinned, source_);
    on_host_ = {{address_of(pinned_.get())}, model_, plan_.gpu.multiprocessors};

    samples_ = {sample, model_.info, on_device_.samples, on_host_.samples};
    cache_.emplace(model_.cache, pointer_to<byte>(on_device_.caches), on_device_.page_tables, launcher_for({}));
    for (owned_event& each : step_ends_) each = make_event(cudaEventDisableTiming);
    embedding_rows = {on_host_.embedding_rows, static_cast<std::size_t>(model_.info.batch)};
    embeddings = {on_host_.embeddings, model_.embedding_floats()};
    if (!model_.has_device_fed()) fed = {on_host_.fed, model_.fed_floats()};
    if (!model_.sends()) hidden = {on_host_.hidden, model_.hidden_floats()};
    taps = {model_.has_device_taps ? on_device_.taps : on_host_.taps, model_.tap_floats()};
    buffers.place(cache_buffer, on_device_.caches);
    buffers.place(embedding_rows_buffer, static_cast<const void*>(on_host_.embedding_rows));
    buffers.place(fed_buffer, model_.has_device_fed() ? on_device_.received : on_host_.fed);
    buffers.place(hidden_buffer, model_.sends() ? on_device_.sent : on_host_.hidden);
    buffers.place(taps_buffer, taps.data());
    buffers.place(last_pick_buffer, samples_.picked());
    return buffers;
  }

  void start_step(const step& step, bool keeps_logits) {
    cache_->send_pages();
    suits_persistent_kernel(step) ? start_persistent(step, keeps_logits) : start_kernels(step, keeps_logits);
    if (experts_) experts_->follow_step(stream_, counts);
  }

  void start_persistent(const step& step, bool keeps_logits) {
    persistent_->start(step.rows, keeps_logits, persistent_launcher(), link_);
    ++counts.persistent_steps;
    try {
      if (link_ != nullptr) link_->end_launch();
    } catch (...) {
      finish_steps();  // No rank's inbox may be written once the step has failed.
      throw;
    }
  }

  void start_kernels(const step& step, bool keeps_logits) {
    std::swap(on_host_.tables[0], on_host_.tables[1]);
    step_signature& signature = last_signature_ =
        on_host_.tables[0].fill(step, plan_.most_extra_tasks, is_short_as_long(step));
    signature.keeps_logits = keeps_logits;
    const bool is_short = signature.tokens <= most_decode_tokens || signature.tokens == signature.segments;
    const kernels_lowering& stages = is_short ? decode_ : prefill_;
    expert_streamer* streamer = !is_short && streamer_ && streamer_->suits(signature.tokens) ? &*streamer_ : nullptr;
    const auto launch_piece = [&](int piece, cudaStream_t stream) {
      stages.launch_piece(piece, launcher_for(signature, stream), streamer);
      if (piece == stages.pieces() - 1 && !is_short && !keeps_logits && signature.outputs > 0)
        fetch_logits(0, on_device_.logits, signature.outputs, stream);
    };
    try {
      send_table(on_host_.tables[0], launcher_for(signature));
      if (streamer != nullptr) {  // A graph would repeat the copies of another step.
        streamer->start_step(stream_);
        for (int piece = 0; piece < stages.pieces(); ++piece) launch_piece(piece, stream_);
      } else {
        graphs_.run(signature, stages.pieces(), stream_, own_stream_.get(), counts, launch_piece);
      }
      if (model_.peers) model_.peers->await(stream_);
    } catch (...) {
      graphs_ = {};  // NCCL cannot give up while a graph holds one of its reductions.
      if (streamer != nullptr) static_cast<void>(cudaStreamSynchronize(experts_->bus()));
      if (stages.pieces() > 1)
        static_cast<void>(cudaStreamSynchronize(stream_));  // Other ranks' inboxes are quiet again.
      throw;
    }
  }

  void fetch_logits(std::size_t to, const float* from, std::size_t rows, cudaStream_t stream) const {
    const std::size_t size = model_.info.vocabulary;
    check(
        cudaMemcpyAsync(on_host_.logits + to * size, from, rows * size * sizeof(float), cudaMemcpyDeviceToHost, stream),
        "copying the logits");
  }

  void finish_steps() try {
    persistent_ ? persistent_->finish(launcher_for({})) : finish_step(stream_, launcher_for({}).step);
  } catch (const error& failure) {
    fall_back(failure);
    throw;
  }

  int device_ = current_device();
  model_plan plan_;
  const bound_model& model_ = plan_.model;
  device_weights weights_;
  kernels_lowering decode_;
  kernels_lowering prefill_;
  std::optional<persistent_lowering> persistent_;
  peer_link* link_ = model_.place.obstacle.empty() ? dynamic_cast<peer_link*>(model_.peers.get()) : nullptr;
  bool may_fall_back_;

  std::shared_ptr<allocator> source_;
  owned_stream own_stream_;
  cudaStream_t stream_ = nullptr;
  owned_bytes memory_;
  owned_bytes pinned_;
  device_layout on_device_{};
  pinned_layout on_host_{};
  graph_cache graphs_;
  step_signature last_signature_;
  device_sampler samples_;
  std::optional<device_cache> cache_;
  std::optional<expert_cache> experts_;
  std::optional<expert_streamer> streamer_;
  owned_event step_ends_[2];  ///< Of queued steps that sample nothing.
};

TGRAPH_COMPILED_ONCE std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_model& code,
                                                            const options& wanted) {
  refuse_target(wanted);
  auto started = std::make_unique<executor>(std::move(bound), code, wanted);
  started->load(wanted, code.sample);
  return started;
}

}  // namespace tgraph::gpu::detail
