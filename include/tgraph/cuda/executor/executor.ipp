#pragma once

#include <tgraph/cuda/executor/executor.cuh>
#include <tgraph/cuda/executor/graph_cache.cuh>
#include <tgraph/cuda/executor/kernels_lowering.cuh>
#include <tgraph/cuda/executor/persistent_lowering.cuh>
#include <tgraph/cuda/executor/weights.cuh>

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
    if (plan_.persistent) persistent_.emplace(*plan_.persistent, code.decode, code.shared_kernel);
    report = plan_.report;
    token_limit = model_.token_limit;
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
                    wanted.progress);
    plan_.model.storage.clear();
    std::memset(on_host_.page_tables, 0, on_host_.end - address_of(on_host_.page_tables));
    check(cudaMemsetAsync(memory_.get(), 0, on_device_.end - on_device_.caches, stream_), "clearing the cache");

    // Decoding's logits cross while the head is still running. Prefill's are too many for that.
    const logits_places when_decoding{on_host_.logits, on_device_.logits};
    bump_allocator records{on_device_.records};
    buffers.place(activations_buffer, on_device_.shared);
    prefill_.place(buffers, on_device_.shared + plan_.prefill.own_bytes, {on_device_.logits, on_device_.logits},
                   records, stream_);
    decode_.place(buffers, on_device_.shared + plan_.decode.own_bytes, when_decoding, records, stream_);
    if (!persistent_) return;
    buffers.place(activations_buffer, on_device_.persistent);
    persistent_->place(buffers, on_device_.shared, when_decoding, records, stream_);
    try {  // A share of a GPU, as under MPS, cannot hold all its blocks.
      persistent_->calibrate(model_, on_host_.times, launcher_for({}));
    } catch (const error& failure) {
      if (!fall_back(failure)) throw;
    }
  }

  std::span<const float> run(const step& step) override {
    const device_scope scope(device_);
    const named_range range("tgraph: step");
    start_step(step, false);
    finish_steps();
    if (suits_persistent_kernel(step)) keep_only_outputs(step);
    return {on_host_.logits, step.outputs.size() * model_.info.vocabulary};
  }

  void sample(const step& step, std::span<const sample_rule> samples, std::span<outcome> outcomes) override {
    if (!samples.empty() && std::ranges::none_of(samples, device_sampler::can_make))
      return backend::sample(step, samples, outcomes);
    const device_scope scope(device_);
    const named_range range("tgraph: step");
    const std::size_t size = model_.info.vocabulary;
    const auto row_of = [&](int output) { return suits_persistent_kernel(step) ? step.outputs[output] : output; };
    const auto logits_of = [&](int output) { return on_device_.logits + row_of(output) * size; };
    start_step(step, true);
    if (samples.empty()) {
      for (int output = 0; output < std::ssize(outcomes); ++output)
        outcomes[output] = {.logits = {logits_of(output), size}};
      return finish_steps();
    }
    samples_.start(samples, 0, logits_of, launcher_for({}));

    bool needs_host = false;
    for (int output = 0; output < std::ssize(samples); ++output) {
      outcome& found = outcomes[output] = await_sample(samples[output], output);
      if (found.id != no_token || !found.shortlist.empty()) continue;
      fetch_logits(output, row_of(output), 1, stream_);
      found.logits = {on_host_.logits + output * size, size};
      needs_host = true;
    }
    if (needs_host) finish_steps();
  }

  /// The kernels lowering reads each step from one table on the host, which the next would overwrite.
  bool can_queue(const sample_rule& rule) const override { return persistent_ && device_sampler::always_picks(rule); }

  void enqueue(const step_row& row, const sample_rule& rule) override {
    const device_scope scope(device_);
    const named_range range("tgraph: queue a step");
    start_step({{&row, 1}, {}}, true);
    launcher launch = launcher_for({});  // Memory need not rest during the sample, as another step follows.
    launch.next_reads = weights_.run_from(persistent_->first_weights(), plan_.gpu.l2_bytes / 3);
    samples_.start({&rule, 1}, place_in_queue(rule), [&](int /*output*/) { return on_device_.logits; }, launch);
  }

  token await(const sample_rule& rule) override {
    const device_scope scope(device_);
    return await_sample(rule, place_in_queue(rule)).id;
  }

  std::shared_ptr<const byte> lend(const stored_tensor& matrix, int gpu) const override {
    return weights_.lend(matrix, gpu);
  }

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
    if (suits_persistent_kernel(step)) return persistent_->time_stages(step.rows, stages, source_, launcher_for({}));
    const kernels_lowering& kernels = tokens <= most_decode_tokens ? decode_ : prefill_;
    kernels.time_kernels(kernels.plan.runs[0], launcher_for({tokens, 1, 1}), 1, stages);
  }

  void map_page(int entry, int page) override {
    on_host_.page_tables[entry] = page;
    first_new_page_ = lesser(first_new_page_, entry);
    last_new_page_ = greater(last_new_page_, entry);
  }

  void copy_cache(int from, int to, int pages) override {
    const device_scope scope(device_);
    byte* caches = pointer_to<byte>(on_device_.caches);
    model_.for_each_cache_copy(
        on_host_.page_tables, from, to, pages, [&](std::size_t target, std::size_t source, std::size_t bytes) {
          check(cudaMemcpyAsync(caches + target, caches + source, bytes, cudaMemcpyDeviceToDevice, stream_),
                "copying a cache");
        });
  }

 private:
  bool suits_persistent_kernel(const step& step) const {
    return persistent_ && std::ssize(step.rows) <= persistent_->plan.most_tokens;
  }

  /// Leaves all later steps to the kernels lowering, unless the options insist on the persistent kernel.
  bool fall_back(const error& cause) {
    if (!may_fall_back_ || !persistent_) return false;
    persistent_.reset();
    plan_.report_kernels(report, cause.what());
    return true;
  }

  void keep_only_outputs(const step& step) {
    const std::size_t size = model_.info.vocabulary;
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      if (std::cmp_not_equal(step.outputs[i], i))
        std::memcpy(on_host_.logits + i * size, on_host_.logits + step.outputs[i] * size, size * sizeof(float));
  }

  launcher launcher_for(step_signature step, cudaStream_t stream = nullptr) const {
    return {plan_.gpu,
            stream != nullptr ? stream : stream_,
            {on_device_.table.rows(),
             on_device_.table.segment_starts(),
             on_device_.page_tables,
             model_.pages_each(),
             on_device_.counters,
             {on_device_.alarm, on_host_.alarm}},
            step.tokens,
            step.segments};
  }

  /// An integrated GPU shares the host's memory. CUDA does not count the page cache as free there, though it gives way.
  void check_free_memory() const {
    if (source_ || attribute_of(device_, cudaDevAttrIntegrated) != 0) return;
    const memory_report& needed = report.memory;
    const std::size_t free = free_memory();
    require(needed.total() <= free, error_kind::out_of_memory, "too little memory: the weights need ",
            needed.weights >> 20, " MiB, the cache ", needed.cache >> 20, " MiB and the work space ",
            needed.work_space >> 20, " MiB, but the ", plan_.gpu.name, " has ", free >> 20,
            " MiB free; use a shorter context, a smaller model or the CPU");
  }

  buffer_table allocate(sampling_kernels sample) {
    check_free_memory();
    buffer_table buffers(model_);
    weights_.allocate(source_, buffers);
    memory_ = allocate_on_device(report.memory.cache + report.memory.work_space, source_);
    on_device_ = {{address_of(memory_.get())}, model_, plan_.work_space};
    pinned_ = allocate_pinned(report.memory.pinned, source_);
    on_host_ = {{address_of(pinned_.get())}, model_, plan_.gpu.multiprocessors};

    samples_ = {sample, on_device_.samples, on_host_.samples};
    embedding_rows = {on_host_.embedding_rows, static_cast<std::size_t>(model_.info.batch)};
    embeddings = {on_host_.embeddings, model_.embedding_floats()};
    fed = {on_host_.fed, model_.fed_floats()};
    hidden = {on_host_.hidden, model_.hidden_floats()};
    taps = {on_host_.taps, model_.tap_floats()};
    buffers.place(cache_buffer, on_device_.caches);
    buffers.place(embedding_rows_buffer, static_cast<const void*>(on_host_.embedding_rows));
    buffers.place(fed_buffer, on_host_.fed);
    buffers.place(hidden_buffer, on_host_.hidden);
    buffers.place(taps_buffer, on_host_.taps);
    buffers.place(last_pick_buffer, samples_.picked());
    return buffers;
  }

  void send_new_pages() {
    if (first_new_page_ > last_new_page_) return;
    check(cudaMemcpyAsync(on_device_.page_tables + first_new_page_, on_host_.page_tables + first_new_page_,
                          sizeof(int) * (last_new_page_ + 1 - first_new_page_), cudaMemcpyHostToDevice, stream_),
          "copying the page tables");
    first_new_page_ = no_page;
    last_new_page_ = 0;
  }

  void start_step(const step& step, bool keeps_logits) {
    send_new_pages();
    if (!suits_persistent_kernel(step)) return start_kernels(step, keeps_logits);
    persistent_->start(step.rows, keeps_logits, launcher_for({}));
    ++counts.persistent_steps;
  }

  void start_kernels(const step& step, bool keeps_logits) {
    step_signature signature = on_host_.table.fill(step);
    signature.keeps_logits = keeps_logits;
    const bool is_short = signature.tokens <= most_decode_tokens || signature.tokens == signature.segments;
    const kernels_lowering& stages = is_short ? decode_ : prefill_;
    try {
      graphs_.run(signature, stages.pieces(), stream_, own_stream_.get(), counts, [&](int piece, cudaStream_t stream) {
        stages.launch_piece(piece, signature, launcher_for(signature, stream), on_host_.table, on_device_.table);
        if (piece == stages.pieces() - 1 && !is_short && !keeps_logits && signature.outputs > 0)
          fetch_logits(0, 0, signature.outputs, stream);
      });
      if (model_.peers) model_.peers->await(stream_);
    } catch (...) {
      graphs_ = {};  // NCCL cannot give up while a graph holds one of its reductions.
      if (stages.pieces() > 1)
        static_cast<void>(cudaStreamSynchronize(stream_));  // Other ranks' inboxes are quiet again.
      throw;
    }
  }

  void fetch_logits(std::size_t to, std::size_t from, std::size_t rows, cudaStream_t stream) const {
    const std::size_t size = model_.info.vocabulary;
    check(cudaMemcpyAsync(on_host_.logits + to * size, on_device_.logits + from * size, rows * size * sizeof(float),
                          cudaMemcpyDeviceToHost, stream),
          "copying the logits");
  }

  void finish_steps() try {
    persistent_ ? persistent_->finish(launcher_for({})) : finish_step(stream_, launcher_for({}).step);
  } catch (const error& failure) {
    fall_back(failure);
    throw;
  }

  /// A sample's result comes after any alarm of its step.
  outcome await_sample(const sample_rule& rule, int place) {
    const outcome found = samples_.await(rule, place, stream_);
    if (*static_cast<volatile word*>(on_host_.alarm) != no_alarm) finish_steps();
    return found;
  }

  static int place_in_queue(const sample_rule& rule) { return static_cast<int>(rule.number % 2); }

  static constexpr int no_page = 0x7fffffff;

  int device_ = current_device();
  model_plan plan_;
  const bound_model& model_ = plan_.model;
  device_weights weights_;
  kernels_lowering decode_;
  kernels_lowering prefill_;
  std::optional<persistent_lowering> persistent_;
  bool may_fall_back_;

  std::shared_ptr<allocator> source_;
  owned_stream own_stream_;
  cudaStream_t stream_ = nullptr;
  owned_bytes memory_;
  owned_bytes pinned_;
  device_layout on_device_{};
  pinned_layout on_host_{};
  graph_cache graphs_;
  device_sampler samples_;
  int first_new_page_ = no_page;
  int last_new_page_ = 0;
};

TGRAPH_COMPILED_ONCE std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_model& code,
                                                            const options& wanted) {
  refuse_target(wanted);
  auto started = std::make_unique<executor>(std::move(bound), code, wanted);
  started->load(wanted, code.sample);
  return started;
}

}  // namespace tgraph::gpu::detail
