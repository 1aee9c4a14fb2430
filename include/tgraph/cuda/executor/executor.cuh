#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cuda/executor/compiled_model.cuh>
#include <tgraph/cuda/executor/device_sampler.cuh>
#include <tgraph/cuda/executor/graph_cache.cuh>
#include <tgraph/cuda/executor/kernels_lowering.cuh>
#include <tgraph/cuda/executor/memory_layout.cuh>
#include <tgraph/cuda/executor/persistent_lowering.cuh>
#include <tgraph/cuda/executor/weights.cuh>
#include <tgraph/cuda/matmul/projection.cuh>
#include <tgraph/plan/describe.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tgraph::gpu::detail {

/// Constructing one only plans. `load` allocates all that it will ever need.
class executor final : public tgraph::detail::backend {
 public:
  executor(bound_model bound, const compiled_model& code, const options& wanted)
      : model_(std::move(bound)),
        weights_(model_, wanted.weights_from, card_.device),
        decoding_(model_, code.decoding, card_, most_short_tokens()),
        sampling_(decoding_),
        batch_(model_, code.batch, card_, model_.info.batch),
        may_fall_back_(wanted.lowering == lowering::automatic),
        source_(wanted.allocator) {
    if (wanted.lowering != lowering::kernels) {
      const std::string& obstacle = persistent_.emplace(model_, code.decoding, card_).obstacle();
      require(obstacle.empty() || may_fall_back_, "the persistent kernel cannot run: ", obstacle);
      if (!obstacle.empty()) persistent_.reset();
    }
    report = {
        model_.info, {}, describe_stages(model_, code.decoding.graphs), describe_stages(model_, code.batch.graphs)};
    report.model.device = card_.name;
    report.model.lowering = persistent_ ? "persistent" : "kernels";
    token_limit = model_.token_limit;
    needs_ = {greater(greater(decoding_.work_space_bytes(), batch_.work_space_bytes()), weights_.piece_bytes()),
              persistent_ ? persistent_->work_space_bytes() : 0, decoding_.records_bytes(), batch_.records_bytes()};
    const device_layout sizes({}, model_, needs_);
    report.memory = {weights_.bytes(), sizes.activations, sizes.end - sizes.activations,
                     greater<std::size_t>(pinned_layout({}, model_).end, 2 * weights_.piece_bytes())};
  }

  /// A host's allocator does not wait for kernels, as cudaFree does.
  ~executor() override {
    if (stream_ != nullptr && cudaStreamSynchronize(stream_) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

  void load(const options& wanted) {
    const named_range range("tgraph: load");
    own_stream_ = make_stream();
    stream_ = wanted.stream != nullptr ? wanted.stream : own_stream_.get();
    addresses where = allocate();
    weights_.upload({weights_.piece_bytes(), pinned_.get(), pointer_to<byte>(on_device_.activations), stream_},
                    wanted.progress);
    model_.storage.clear();
    std::memset(on_host_.page_tables, 0, on_host_.end - address_of(on_host_.page_tables));
    check(cudaMemsetAsync(memory_.get(), 0, on_device_.end - on_device_.caches, stream_), "clearing the cache");

    where.logits = address_of(on_device_.logits);
    batch_.place(where, on_device_.batch_records, stream_);
    sampling_.place(where, on_device_.sampling_records, stream_);
    where.logits = address_of(on_host_.logits);  // Decoding's logits cross while the head is still running.
    decoding_.place(where, on_device_.decoding_records, stream_);
    if (!persistent_) return;
    where.work_space = on_device_.persistent;
    try {  // A share of a GPU, as under MPS, cannot hold all its blocks.
      persistent_->place(where, on_device_.logits, launcher_for({}).step, stream_);
      persistent_->calibrate(model_);
    } catch (const error&) {
      if (!fall_back()) throw;
    }
  }

  std::span<const float> run(const step& step) override {
    const device_scope scope(card_.device);
    const named_range range("tgraph: step");
    start_step(step, false);
    finish_steps();
    if (suits_persistent_kernel(step)) keep_only_outputs(step);
    return {on_host_.logits, step.outputs.size() * model_.info.vocabulary};
  }

  void sample(const step& step, std::span<const sample_rule> samples, std::span<outcome> outcomes) override {
    if (!samples.empty() && std::ranges::none_of(samples, device_sampler::can_make))
      return tgraph::detail::backend::sample(step, samples, outcomes);
    const device_scope scope(card_.device);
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
    const device_scope scope(card_.device);
    const named_range range("tgraph: queue a step");
    start_step({{&row, 1}, {}}, true);
    launcher launch = launcher_for({});  // Memory need not rest during the sample, as another step follows.
    launch.next_reads = weights_.run_from(persistent_->first_weights(), card_.l2_bytes / 3);
    samples_.start({&rule, 1}, place_in_queue(rule), [&](int /*output*/) { return on_device_.logits; }, launch);
  }

  token await(const sample_rule& rule) override {
    const device_scope scope(card_.device);
    return await_sample(rule, place_in_queue(rule)).id;
  }

  std::shared_ptr<const byte> lend(const stored_tensor& matrix, int gpu) const override {
    return weights_.lend(matrix, gpu);
  }

  bool is_on_device(const void* data) const override {
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, data), "examining an input");
    if (found.type != cudaMemoryTypeDevice) return false;
    require(found.device == card_.device, "an input is on GPU ", found.device, ", but the model on GPU ", card_.device);
    return true;
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    run(step);
    const device_scope scope(card_.device);
    const int tokens = static_cast<int>(step.rows.size());
    if (suits_persistent_kernel(step)) return persistent_->time_stages(step.rows, stages, source_);
    (tokens <= most_decode_tokens ? decoding_ : batch_).time_stages(launcher_for({tokens, 1, 1}), stages);
  }

  void map_page(int entry, int page) override {
    on_host_.page_tables[entry] = page;
    first_new_page_ = lesser(first_new_page_, entry);
    last_new_page_ = greater(last_new_page_, entry);
  }

  void copy_cache(int from, int to, int pages) override {
    const device_scope scope(card_.device);
    byte* caches = pointer_to<byte>(on_device_.caches);
    model_.for_each_cache_copy(
        on_host_.page_tables, from, to, pages, [&](std::size_t target, std::size_t source, std::size_t bytes) {
          check(cudaMemcpyAsync(caches + target, caches + source, bytes, cudaMemcpyDeviceToDevice, stream_),
                "copying a cache");
        });
  }

 private:
  bool suits_persistent_kernel(const step& step) const {
    return persistent_ && std::ssize(step.rows) <= persistent_->most_tokens();
  }

  /// Leaves all later steps to the kernels lowering, unless the options insist on the persistent kernel.
  bool fall_back() {
    if (!may_fall_back_ || !persistent_) return false;
    persistent_.reset();
    report.model.lowering = "kernels";
    return true;
  }

  /// The persistent kernel gives every token's logits, as that costs it no more.
  void keep_only_outputs(const step& step) {
    const std::size_t size = model_.info.vocabulary;
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      if (std::cmp_not_equal(step.outputs[i], i))
        std::memcpy(on_host_.logits + i * size, on_host_.logits + step.outputs[i] * size, size * sizeof(float));
  }

  launcher launcher_for(step_signature step, cudaStream_t stream = nullptr) const {
    return {card_,
            stream != nullptr ? stream : stream_,
            {on_device_.table->rows,
             on_device_.table->segment_starts,
             on_device_.page_tables,
             model_.pages_each(),
             on_device_.counters,
             {on_device_.alarm, on_host_.alarm}},
            step.tokens,
            step.segments};
  }

  addresses allocate() {
    const memory_report& needed = report.memory;
    if (!source_) {
      const std::size_t free = free_memory();
      require(needed.total() <= free, error_kind::out_of_memory, "too little memory: the weights need ",
              needed.weights >> 20, " MiB, the cache ", needed.cache >> 20, " MiB and the work space ",
              needed.work_space >> 20, " MiB, but the ", card_.name, " has ", free >> 20,
              " MiB free; use a shorter context, a smaller model or the CPU");
    }
    addresses where;
    weights_.allocate(source_, where);
    memory_ = allocate_on_device(needed.cache + needed.work_space, source_);
    on_device_ = {{address_of(memory_.get())}, model_, needs_};
    pinned_ = allocate_pinned(needed.pinned, source_);
    on_host_ = {{address_of(pinned_.get())}, model_};

    samples_ = {on_device_.samples, on_host_.samples};
    embedding_rows = {on_host_.embedding_rows, static_cast<std::size_t>(model_.info.batch)};
    embeddings = {on_host_.embeddings, model_.embedding_floats()};
    fed = {on_host_.fed, model_.fed_floats()};
    hidden = {on_host_.hidden, model_.hidden_floats()};
    taps = {on_host_.taps, model_.tap_floats()};
    where.caches = on_device_.caches;
    where.work_space = on_device_.activations;
    where.embedding_rows = reinterpret_cast<std::uintptr_t>(on_host_.embedding_rows);
    where.fed = address_of(on_host_.fed);
    where.hidden = address_of(on_host_.hidden);
    where.taps = address_of(on_host_.taps);
    where.last_pick = address_of(samples_.picked());
    return where;
  }

  void send_new_pages() {
    if (first_new_page_ > last_new_page_) return;
    check(cudaMemcpyAsync(on_device_.page_tables + first_new_page_, on_host_.page_tables + first_new_page_,
                          sizeof(int) * (last_new_page_ + 1 - first_new_page_), cudaMemcpyHostToDevice, stream_),
          "copying the page tables");
    first_new_page_ = no_page;
    last_new_page_ = 0;
  }

  /// The most tokens that `decoding_` takes.
  int most_short_tokens() const {
    return lesser(model_.info.batch, greater(most_decode_tokens, lesser(model_.info.sequences, most_segments)));
  }

  void start_step(const step& step, bool keeps_logits) {
    send_new_pages();
    if (!suits_persistent_kernel(step)) return start_kernels(step, keeps_logits);
    persistent_->start(step.rows, keeps_logits);
    ++counts.persistent_steps;
  }

  void start_kernels(const step& step, bool keeps_logits) {
    step_signature signature = on_host_.table->fill(step);
    signature.keeps_logits = keeps_logits;
    const bool is_short = signature.tokens <= most_decode_tokens || signature.tokens == signature.segments;
    const kernels_lowering& stages = !is_short ? batch_ : keeps_logits ? sampling_ : decoding_;
    try {
      graphs_.run(signature, stages.pieces(), stream_, own_stream_.get(), counts, [&](int piece, cudaStream_t stream) {
        stages.launch(piece, launcher_for(signature, stream), signature.outputs, on_host_.table, on_device_.table);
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
    persistent_ ? persistent_->finish() : finish_step(stream_, launcher_for({}).step);
  } catch (const error&) {
    fall_back();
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

  card card_;
  bound_model model_;
  device_weights weights_;
  kernels_lowering decoding_;
  kernels_lowering sampling_;  ///< The same, but its logits stay on the device.
  kernels_lowering batch_;
  std::optional<persistent_lowering> persistent_;
  bool may_fall_back_;
  lowering_needs needs_{};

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

template <int>
std::unique_ptr<tgraph::detail::backend> make_executor(bound_model&& bound, const compiled_model& code,
                                                       const options& wanted) {
  auto started = std::make_unique<executor>(std::move(bound), code, wanted);
  started->load(wanted);
  return started;
}

template <int> model start_executor(bound_model&& bound, const compiled_model& code, const options& wanted) {
  return model(make_executor(std::move(bound), code, wanted));
}

template <int> plan_report describe_executor(bound_model&& bound, const compiled_model& code, const options& wanted) {
  return executor(std::move(bound), code, wanted).report;
}

}  // namespace tgraph::gpu::detail

// tgraph::runtime has the kernels that sample tokens and sort experts, which spares every other file CUB.
#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/experts/expert_sort_kernel.cuh>
#include <tgraph/cuda/sampling/kernels.cuh>
#endif
