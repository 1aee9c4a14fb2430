#include <tgraph/arrays.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <cuda_runtime.h>
#include <cuda/std/mdspan>
#include <cuda/std/span>

#include <atomic>
#include <catch2/generators/catch_generators.hpp>
#include <chrono>
#include <future>
#include <map>
#include <thread>

#include "gpu_options.hpp"
#include "support/error_kinds.hpp"
#include "support/logits.hpp"
#include "support/synthetic_nextn.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Hands out memory that is full of NaNs, and keeps count.
class ledger final : public gpu::allocator {
 public:
  void* allocate(std::size_t bytes, gpu::memory_kind kind) override {
    if (calls++ == failing) return nullptr;
    void* start = nullptr;
    const bool is_pinned = kind == gpu::memory_kind::pinned;
    REQUIRE((is_pinned ? cudaHostAlloc(&start, bytes, cudaHostAllocMapped) : cudaMalloc(&start, bytes)) == cudaSuccess);
    REQUIRE((cudaMemset(start, 0xff, bytes) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess));
    peak[kind] = std::max(peak[kind], held[kind] += bytes);
    return start;
  }

  void deallocate(void* start, std::size_t bytes, gpu::memory_kind kind) noexcept override {
    held[kind] -= bytes;
    kind == gpu::memory_kind::pinned ? cudaFreeHost(start) : cudaFree(start);
  }

  bool holds_nothing() { return held[gpu::memory_kind::device] + held[gpu::memory_kind::pinned] == 0; }

  int calls = 0;
  int failing = -1;
  std::map<gpu::memory_kind, std::size_t> held;
  std::map<gpu::memory_kind, std::size_t> peak;
};

struct own_stream {
  cudaStream_t handle = nullptr;

  own_stream() { REQUIRE(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking) == cudaSuccess); }
  own_stream(const own_stream&) = delete;
  own_stream& operator=(const own_stream&) = delete;
  ~own_stream() { cudaStreamDestroy(handle); }
};

/// Prompts, single tokens and short steps, each often enough to be captured.
observed exercise(model& loaded) {
  sequence text = loaded.start();
  return feed_in_chunks(text, random_tokens(200, 4), {40, 1, 3, 1});
}

observed exercise(model&& loaded) { return exercise(loaded); }

}  // namespace

TEST_CASE("the memory that is described is the peak, and all of it is given back") {
  options wanted = each_lowering();
  const int variant = GENERATE(0, 1, 2);
  if (variant == 1) wanted.draft = draft::mtp;
  if (variant == 2) wanted = {.device = device::cuda, .split = {1, 1}};
  const checkpoint file = variant == 1 ? synthetic_nextn().file : synthetic_llama().file;
  const observed expected = exercise(load(file, wanted));
  const auto source = std::make_shared<ledger>();
  wanted.allocator = source;

  const memory_report needed = describe(file, wanted).memory;
  CHECK(source->calls == 0);
  CHECK(exercise(load(file, wanted)) == expected);
  CHECK(source->peak[gpu::memory_kind::device] == needed.total());
  CHECK(source->peak[gpu::memory_kind::pinned] == needed.pinned);
  CHECK(source->holds_nothing());

  const int calls = source->calls;
  for (source->failing = 0; source->failing < calls; ++source->failing) {
    source->calls = 0;
    check_failure([&] { load(file, wanted); }, error_kind::out_of_memory, {"too little memory", "allocator"});
    CHECK(source->holds_nothing());
  }
  source->failing = -1;
  CHECK(exercise(load(file, wanted)) == expected);
}

TEST_CASE("steps on the host's stream wait for it, and for no other") {
  options wanted = each_lowering();
  const checkpoint file = synthetic_llama().file;
  const observed expected = exercise(load(file, wanted));
  const own_stream given;
  const own_stream other;
  wanted.stream = given.handle;
  model loaded = load(file, wanted);

  struct hold_up {
    std::promise<void> release;
    std::chrono::milliseconds limit;
    std::atomic<bool> is_over = false;

    static void wait(void* self) {
      auto& held = *static_cast<hold_up*>(self);
      held.release.get_future().wait_for(held.limit);
      held.is_over = true;
    }
  };
  hold_up brief{{}, std::chrono::milliseconds(50)};
  REQUIRE(cudaLaunchHostFunc(given.handle, hold_up::wait, &brief) == cudaSuccess);
  loaded.start().feed(1);
  CHECK(brief.is_over);

  hold_up lasting{{}, std::chrono::seconds(10)};
  REQUIRE(cudaLaunchHostFunc(other.handle, hold_up::wait, &lasting) == cudaSuccess);
  CHECK(exercise(loaded) == expected);
  CHECK(!lasting.is_over);
  lasting.release.set_value();
  CHECK(cudaStreamSynchronize(other.handle) == cudaSuccess);
}

TEST_CASE("embeddings come from device memory, and logits stay there") {
  options wanted = each_lowering();
  const own_stream stream;
  wanted.stream = stream.handle;
  model loaded = load(synthetic_llama().file, wanted);
  const int count = GENERATE(1, 5, 300);
  random_numbers random(1);
  std::vector<float> on_host(count * loaded.info().embedding_size);
  for (float& each : on_host) each = random.centred();
  float* memory = nullptr;
  REQUIRE(cudaMalloc(&memory, on_host.size() * sizeof(float)) == cudaSuccess);
  const cuda::std::span<float> on_device(memory, on_host.size());
  cudaMemcpyAsync(memory, on_host.data(), on_device.size_bytes(), cudaMemcpyHostToDevice, stream.handle);

  sequence text = loaded.start();
  const int outputs = std::min(count, 2);
  const input from_host{.target = &text, .outputs = outputs, .embeddings = on_host};
  rows expected(count);
  loaded.feed(from_host, [&](int /*input*/, int index, std::span<const float> logits) {
    expected[index].assign(logits.begin(), logits.end());
  });
  text.truncate(0);

  const input from_device{.target = &text, .outputs = outputs, .embeddings = on_device};
  observed seen;
  loaded.feed_on_device(from_device, [&](int /*input*/, int index, std::span<const float> logits) {
    cudaPointerAttributes where{};
    cudaPointerGetAttributes(&where, logits.data());
    CHECK(where.type == cudaMemoryTypeDevice);
    std::vector<float> copy(logits.size());
    cudaMemcpy(copy.data(), logits.data(), logits.size_bytes(), cudaMemcpyDeviceToHost);
    seen[index].assign(copy.begin(), copy.end());
  });
  CHECK(std::ssize(seen) == outputs);
  CHECK(worst_nmse(seen, expected) < 2e-5);
  cudaFree(memory);
}

TEST_CASE("a model shares another's matrices, and may outlive it") {
  options wanted = each_lowering();
  const bool drafts = GENERATE(false, true);
  if (drafts) wanted.draft = draft::mtp;
  const checkpoint file = drafts ? synthetic_nextn().file : synthetic_llama().file;
  std::optional<model> first = load(file, wanted);
  const observed expected = exercise(*first);
  wanted.weights_from = &*first;
  model second = load(file, wanted);
  CHECK(second.plan().memory.weights < first->plan().memory.weights / (drafts ? 4 : 20));
  CHECK(describe(file, wanted).memory.weights == second.plan().memory.weights);
  wanted.draft = draft::none;
  check_error([&] { load(synthetic_llama().file, wanted); }, {"weights_from", "this checkpoint"});
  first.reset();
  CHECK(exercise(second) == expected);
}

TEST_CASE("threads run models side by side, while another loads and destroys them") {
  options wanted = each_lowering();
  const checkpoint file = synthetic_llama().file;
  model first = load(file, wanted);
  const observed expected = exercise(first);
  wanted.weights_from = &first;

  constexpr int rounds = 20;
  const auto steady = [&] {
    model own = load(file, wanted);
    int same = 0;
    for (int round = 0; round < 5 * rounds; ++round) same += exercise(own) == expected ? 1 : 0;
    return same / 5;
  };
  const auto restless = [&] {
    int same = 0;
    for (int round = 0; round < rounds; ++round) same += exercise(load(file, wanted)) == expected ? 1 : 0;
    return same;
  };
  std::future<int> results[] = {std::async(std::launch::async, steady), std::async(std::launch::async, steady),
                                std::async(std::launch::async, restless), std::async(std::launch::async, restless)};
  for (std::future<int>& each : results) CHECK(each.get() == rounds);
}

TEST_CASE("an mdspan is a view") {
  const float values[] = {1, 2, 3, 4, 5, 6};
  float copied[6] = {};
  using extents = cuda::std::dextents<int, 2>;
  const cuda::std::mdspan<const float, extents, cuda::std::layout_left> by_columns(values, 2, 3);
  const cuda::std::mdspan<float, extents> by_rows(copied, 2, 3);
  arrays::copy(arrays::on_host{}, arrays::view<float>(by_rows), arrays::view<const float>(by_columns));
  CHECK(std::vector(copied, copied + 6) == std::vector<float>{1, 3, 5, 2, 4, 6});
}
