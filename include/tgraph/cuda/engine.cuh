#pragma once

#include <tgraph/cuda/graph_cache.cuh>
#include <tgraph/cuda/kernels_lowering.cuh>
#include <tgraph/cuda/persistent_lowering.cuh>
#include <tgraph/cuda/projection.cuh>
#include <tgraph/cuda/sampling.cuh>
#include <tgraph/cuda/upload.cuh>
#include <tgraph/runtime/describe.hpp>
#include <tgraph/runtime/engine.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tgraph::gpu::detail {

/// Everything that was compiled for an architecture.
struct compiled_model {
  erased_program decoding;
  erased_program batch;
};

/// Hands out the parts of one allocation.
struct bump_allocator {
  std::uintptr_t next = 0;

  std::uintptr_t take(std::size_t bytes) { return std::exchange(next, next + round_up(bytes, 256)); }
};

/// Constructing one only plans. `load` allocates all that it will ever need.
class engine final : public tgraph::detail::engine {
 public:
  engine(bound_model bound, const compiled_model& code, const options& wanted)
      : model_(std::move(bound)),
        decoding_(model_, code.decoding, card_, most_short_tokens()),
        sampling_(decoding_),
        batch_(model_, code.batch, card_, model_.info.batch) {
    if (wanted.lowering != lowering::kernels) {
      const std::string& obstacle = persistent_.emplace(model_, code.decoding, card_).obstacle();
      require(obstacle.empty() || wanted.lowering == lowering::automatic,
              "the persistent kernel cannot run: ", obstacle);
      if (!obstacle.empty()) persistent_.reset();
    }
    report = {
        model_.info, {}, describe_stages(model_, code.decoding.graphs), describe_stages(model_, code.batch.graphs)};
    report.model.device = card_.name;
    report.model.lowering = persistent_ ? "persistent" : "kernels";
    token_limit = model_.token_limit;
    lay_out({});
  }

  void load(const progress_callback& progress) {
    allocate();
    cudaStream_t stream = stream_.get();
    const std::size_t weights = report.memory.weights;
    check(cudaMemsetAsync(memory_.get() + weights, 0, report.memory.total() - weights, stream), "clearing the cache");
    check(cudaMemcpyAsync(pointer_to<byte>(where_.constants), model_.constants.data(), model_.constants.size(),
                          cudaMemcpyHostToDevice, stream),
          "copying weights");
    upload_matrices(own_matrices(), memory_.get(), stream, progress);
    model_.storage.clear();

    where_.logits = address_of(device_logits_);
    batch_.place(where_, batch_records_, stream);
    sampling_.place(where_, sampling_records_, stream);
    where_.logits = address_of(host_logits_);  // Decoding's logits cross while the head is still running.
    decoding_.place(where_, decoding_records_, stream);
    if (persistent_) {
      where_.work_space = persistent_work_space_;
      persistent_->place(where_, device_logits_, launcher_for({}).step, stream);
      persistent_->calibrate();
    }
  }

  std::span<const float> run(const step& step) override {
    const device_scope scope(card_.device);
    start_step(step, false);
    finish_steps();
    if (suits_persistent_kernel(step)) keep_only_outputs(step);
    return {host_logits_, step.outputs.size() * model_.info.vocabulary};
  }

  void sample(const step& step, std::span<const draw> draws, std::span<outcome> outcomes) override {
    if (std::ranges::none_of(draws, device_draws::can_make))
      return tgraph::detail::engine::sample(step, draws, outcomes);
    const device_scope scope(card_.device);
    const std::size_t size = model_.info.vocabulary;
    const auto row_of = [&](int output) { return suits_persistent_kernel(step) ? step.outputs[output] : output; };
    start_step(step, true);
    draws_.start(draws, 0, [&](int output) { return device_logits_ + row_of(output) * size; }, launcher_for({}));

    bool needs_host = false;
    for (int output = 0; output < std::ssize(draws); ++output) {
      outcome& found = outcomes[output] = await_draw(draws[output], output);
      if (found.id != no_token || !found.shortlist.empty()) continue;
      fetch_logits(output, row_of(output), 1);
      found.logits = {host_logits_ + output * size, size};
      needs_host = true;
    }
    if (needs_host) finish_steps();
  }

  /// The kernels lowering reads each step from one table on the host, which the next would overwrite.
  bool can_queue(const draw& rule) const override { return persistent_ && device_draws::always_picks(rule); }

  void enqueue(const step_row& row, const draw& rule) override {
    const device_scope scope(card_.device);
    start_step({{&row, 1}, {}}, true);
    draws_.start({&rule, 1}, place_in_queue(rule), [&](int /*output*/) { return device_logits_; }, launcher_for({}));
  }

  token await(const draw& rule) override {
    const device_scope scope(card_.device);
    return await_draw(rule, place_in_queue(rule)).id;
  }

  std::shared_ptr<const byte> lend(const stored_tensor& matrix) const override {
    for (std::size_t i = 0; i < model_.matrices.size(); ++i)
      if (is_same_matrix(model_.matrices[i], matrix)) return {memory_, pointer_to<byte>(where_.matrices[i])};
    return nullptr;
  }

  void time_stages(const step& step, std::span<stage_report> stages) override {
    run(step);
    const device_scope scope(card_.device);
    const int tokens = static_cast<int>(step.rows.size());
    if (suits_persistent_kernel(step)) return persistent_->time_stages(step.rows, stages);
    (tokens <= most_decode_tokens ? decoding_ : batch_).time_stages(launcher_for({tokens, 1, 1}), stages);
  }

  void map_page(int entry, int page) override {
    host_page_tables_[entry] = page;
    first_new_page_ = lesser(first_new_page_, entry);
    last_new_page_ = greater(last_new_page_, entry);
  }

  void copy_cache(int from, int to, int pages) override {
    const device_scope scope(card_.device);
    byte* caches = pointer_to<byte>(where_.caches);
    model_.for_each_cache_copy(
        host_page_tables_, from, to, pages, [&](std::size_t target, std::size_t source, std::size_t bytes) {
          check(cudaMemcpyAsync(caches + target, caches + source, bytes, cudaMemcpyDeviceToDevice, stream_.get()),
                "copying a cache");
        });
  }

 private:
  bool suits_persistent_kernel(const step& step) const {
    return persistent_ && std::ssize(step.rows) <= persistent_->most_tokens();
  }

  std::vector<stored_tensor> own_matrices() const {
    std::vector<stored_tensor> own;
    for (std::size_t i = 0; i < model_.matrices.size(); ++i)
      if (model_.find_borrowed(i) == nullptr) own.push_back(model_.matrices[i]);
    return own;
  }

  /// The persistent kernel gives every token's logits, as that costs it no more.
  void keep_only_outputs(const step& step) {
    const std::size_t size = model_.info.vocabulary;
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      if (std::cmp_not_equal(step.outputs[i], i))
        std::memcpy(host_logits_ + i * size, host_logits_ + step.outputs[i] * size, size * sizeof(float));
  }

  launcher launcher_for(step_signature step) const {
    return {card_,
            stream_.get(),
            {table_->rows, table_->segment_starts, page_tables_, model_.pages_each(), counters_, alarm_},
            step.tokens,
            step.segments,
            library_.get()};
  }
  std::size_t logits_bytes() const {
    return sizeof(float) * lesser(model_.info.batch, most_outputs) * model_.info.vocabulary;
  }
  std::size_t page_tables_bytes() const { return sizeof(int) * model_.pages_each() * model_.info.sequences; }

  void lay_out(bump_allocator memory) {
    std::uintptr_t mark = memory.next;
    const auto bytes_since_mark = [&] { return memory.next - std::exchange(mark, memory.next); };
    where_.matrices.clear();
    for (std::size_t i = 0; i < model_.matrices.size(); ++i) {
      const auto* borrowed = model_.find_borrowed(i);
      where_.matrices.push_back(borrowed != nullptr ? address_of(borrowed->get())
                                                    : memory.take(bytes_on_device(model_.matrices[i])));
    }
    where_.constants = memory.take(model_.constants.size());
    report.memory.weights = bytes_since_mark();
    where_.caches = memory.take(model_.cache_bytes);
    report.memory.cache = bytes_since_mark();
    where_.work_space = memory.take(greater(decoding_.work_space_bytes(), batch_.work_space_bytes()));
    persistent_work_space_ = memory.take(persistent_ ? persistent_->work_space_bytes() : 0);
    decoding_records_ = memory.take(decoding_.records_bytes());
    sampling_records_ = memory.take(sampling_.records_bytes());
    batch_records_ = memory.take(batch_.records_bytes());
    device_logits_ = pointer_to<float>(memory.take(logits_bytes()));
    draw_states_ = memory.take(device_draws::device_bytes);
    table_ = pointer_to<step_table>(memory.take(step_table::bytes(model_.info.batch)));
    page_tables_ = pointer_to<int>(memory.take(page_tables_bytes()));
    counters_ = pointer_to<int>(memory.take(most_counters * sizeof(int)));
    alarm_.on_device = pointer_to<word>(memory.take(sizeof(word)));
    report.memory.work_space = bytes_since_mark();
  }

  std::size_t lay_out_on_host(bump_allocator memory) {
    host_logits_ = pointer_to<float>(memory.take(logits_bytes()));
    host_table_ = pointer_to<step_table>(memory.take(step_table::bytes(model_.info.batch)));
    host_page_tables_ = pointer_to<int>(memory.take(page_tables_bytes()));
    where_.embeddings = memory.take(model_.embedding_floats() * sizeof(float));
    embeddings = {pointer_to<float>(where_.embeddings), model_.embedding_floats()};
    where_.fed = memory.take(model_.fed_floats() * sizeof(float));
    fed = {pointer_to<float>(where_.fed), model_.fed_floats()};
    where_.hidden = memory.take(model_.hidden_floats() * sizeof(float));
    hidden = {pointer_to<float>(where_.hidden), model_.hidden_floats()};
    draws_ = {draw_states_, memory.take(device_draws::host_bytes)};
    where_.last_pick = address_of(draws_.picked());
    alarm_.on_host = pointer_to<word>(memory.take(sizeof(word)));
    return memory.next;
  }

  void allocate() {
    const std::size_t free = free_memory();
    const memory_report& needed = report.memory;
    require(needed.total() <= free, "too little memory: the weights need ", needed.weights >> 20, " MiB, the cache ",
            needed.cache >> 20, " MiB and the work space ", needed.work_space >> 20, " MiB, but the ", card_.name,
            " has ", free >> 20, " MiB free; use a shorter context, a smaller model or the CPU");
    stream_ = make_stream();
#ifdef TGRAPH_WITH_CUBLASLT
    library_ = open_library();
#endif
    memory_ = allocate_on_device(needed.total());
    lay_out({address_of(memory_.get())});
    pinned_ = allocate_pinned(lay_out_on_host({}));
    const std::uintptr_t end = lay_out_on_host({address_of(pinned_.get())});
    std::memset(host_page_tables_, 0, end - address_of(host_page_tables_));
  }

  void send_new_pages() {
    if (first_new_page_ > last_new_page_) return;
    check(cudaMemcpyAsync(page_tables_ + first_new_page_, host_page_tables_ + first_new_page_,
                          sizeof(int) * (last_new_page_ + 1 - first_new_page_), cudaMemcpyHostToDevice, stream_.get()),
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
    cudaStream_t stream = stream_.get();
    step_signature signature = host_table_->fill(step);
    signature.keeps_logits = keeps_logits;
    const bool is_short = signature.tokens <= most_decode_tokens || signature.tokens == signature.segments;
    const kernels_lowering& stages = !is_short ? batch_ : keeps_logits ? sampling_ : decoding_;
    try {
      graphs_.run(signature, stages.pieces(), stream, counts, [&](int piece) {
        stages.launch(piece, launcher_for(signature), signature.outputs, host_table_, table_);
        if (piece == stages.pieces() - 1 && !is_short && !keeps_logits && signature.outputs > 0)
          fetch_logits(0, 0, signature.outputs);
      });
      if (model_.peers) model_.peers->await(stream);
    } catch (...) {
      graphs_ = {};  // NCCL cannot give up while a graph holds one of its reductions.
      if (stages.pieces() > 1)
        static_cast<void>(cudaStreamSynchronize(stream));  // Other ranks' inboxes are quiet again.
      throw;
    }
  }

  void fetch_logits(std::size_t to, std::size_t from, std::size_t rows) {
    const std::size_t size = model_.info.vocabulary;
    check(cudaMemcpyAsync(host_logits_ + to * size, device_logits_ + from * size, rows * size * sizeof(float),
                          cudaMemcpyDeviceToHost, stream_.get()),
          "copying the logits");
  }

  void finish_steps() { persistent_ ? persistent_->finish() : finish_step(stream_.get(), launcher_for({}).step); }

  /// A draw's result comes after any alarm of its step.
  outcome await_draw(const draw& rule, int place) {
    const outcome found = draws_.await(rule, place, stream_.get());
    if (*static_cast<volatile word*>(alarm_.on_host) != no_alarm) finish_steps();
    return found;
  }

  static int place_in_queue(const draw& rule) { return static_cast<int>(rule.number % 2); }

  static constexpr int no_page = 0x7fffffff;

  card card_;
  bound_model model_;
  kernels_lowering decoding_;
  kernels_lowering sampling_;  ///< The same, but its logits stay on the device.
  kernels_lowering batch_;
  std::optional<persistent_lowering> persistent_;

  std::shared_ptr<void> library_;
  owned_stream stream_;
  std::shared_ptr<byte> memory_;  ///< A drafter may borrow from it.
  pinned_bytes pinned_;
  graph_cache graphs_;
  device_draws draws_;

  addresses where_;
  std::uintptr_t persistent_work_space_ = 0;
  std::uintptr_t decoding_records_ = 0;
  std::uintptr_t sampling_records_ = 0;
  std::uintptr_t batch_records_ = 0;
  std::uintptr_t draw_states_ = 0;
  float* device_logits_ = nullptr;
  float* host_logits_ = nullptr;
  step_table* table_ = nullptr;
  step_table* host_table_ = nullptr;
  int* page_tables_ = nullptr;
  int* host_page_tables_ = nullptr;
  int* counters_ = nullptr;
  alarm alarm_{};
  int first_new_page_ = no_page;
  int last_new_page_ = 0;
};

}  // namespace tgraph::gpu::detail
