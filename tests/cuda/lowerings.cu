#include <tgraph/cuda/executor/memory/allocation.cuh>

#include <vector>

#include "back_ends.cuh"
#include "support/error_kinds.hpp"
#include "support/logits.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

model load_llama(lowering how, const llama_shape& shape = {}) {
  skip_without_gpu();
  options wanted = sized(1024);
  wanted.lowering = how;
  wanted.device = device::cuda;
  return load(synthetic_llama(shape).file, wanted);
}

}  // namespace

TEST_CASE("decoding 300 tokens captures one graph, which survives prompts") {
  model loaded = load_llama(lowering::kernels);
  sequence text = loaded.start();
  for (const token id : random_tokens(300, 101)) text.feed(id);
  CHECK(loaded.counts().graph_captures == 1);
  CHECK(loaded.counts().graph_replays == 299);

  for (int length = 20; length < 60; ++length) {  // More signatures than the cache holds.
    text.truncate(0);
    text.feed(random_tokens(length, 101));
    text.feed(1);
  }
  CHECK(loaded.counts().graph_captures == 1);
  CHECK(loaded.counts().graph_replays == 299 + 40);

  for (int i = 0; i < 3; ++i) text.feed(random_tokens(70, 101));
  CHECK(loaded.counts().graph_captures == 2);
}

TEST_CASE("every short step runs in the persistent kernel") {
  model loaded = load_llama(lowering::persistent);
  sequence text = loaded.start();
  text.feed(random_tokens(40, 101));
  for (const token id : random_tokens(20, 101)) text.feed(id);
  text.feed(random_tokens(4, 101));
  CHECK(loaded.counts().steps == 22);
  CHECK(loaded.counts().persistent_steps == 21);
}

TEST_CASE("a stage that does not fit the persistent kernel is named, and only auto falls back") {
  skip_without_gpu();
  llama_shape shape;
  shape.feed_forward = 60'000;  // Its floats fill an SM's shared memory.
  shape.layers = 1;
  check_error([&] { load_llama(lowering::persistent, shape); }, {"matmul_with_epilogue", "shared memory"});
  model loaded = load_llama(lowering::automatic, shape);
  CHECK(loaded.info().lowering == "kernels");
  CHECK(loaded.info().fallbacks.size() == 1);
  CHECK(std::isfinite(loaded.start().feed(1)[0]));
}

TEST_CASE("one step gives as many rows of logits as the options allow") {
  skip_without_gpu();
  const checkpoint file = synthetic_llama().file;
  const std::vector<token> tokens = random_tokens(300, 101);
  sequence on_cpu = load(file, {.device = device::cpu}).start();
  const observed expected = feed_showing_all(on_cpu, tokens);
  model loaded = load(file, {.device = device::cuda, .logit_rows = 512});
  sequence text = loaded.start();
  for (const auto& [index, logits] : feed_showing_all(text, tokens))
    CHECK(nmse(logits, expected.at(index)) <= in_kernels::limits.float_model);
  CHECK(loaded.counts().steps == 1);
}

TEST_CASE("a model that does not fit the GPU is refused, with the sizes") {
  skip_without_gpu();
  options wanted = sized(1 << 24, 512, 4096);
  wanted.device = device::cuda;
  check_failure([&] { load(synthetic_llama().file, wanted); }, error_kind::out_of_memory,
                {"too little memory", "MiB free"});
}

TEST_CASE("a long prompt needs only its cache, and memory stays flat over many requests") {
  skip_without_gpu();
  const checkpoint file = synthetic_llama({.head_size = 64}).file;
  const memory_report short_needs = describe(file, sized(4096, 2048)).memory;
  model loaded = load(file, sized(40'000, 2048));
  const std::size_t page_tables = sizeof(int) * tgraph::detail::cache_sizes(loaded.info()).table_entries();
  CHECK(loaded.plan().memory.total() - loaded.plan().memory.cache <
        short_needs.total() - short_needs.cache + page_tables);

  const std::vector<token> tokens = random_tokens(40'000, 101);
  sequence text = loaded.start();
  const row whole = feed_in_chunks(text, tokens, {tokens.size()}).at(39'999);
  text.truncate(39'999);
  CHECK(nmse(feed_in_chunks(text, std::span(tokens).last(1), {1}).at(39'999), whole) <= in_kernels::limits.float_model);

  random_numbers random(1);
  const auto serve = [&](int requests) {
    for (int i = 0; i < requests; ++i) {
      text.truncate(0);
      text.feed(std::span(tokens).first(1 + random.below(i % 2 == 0 ? 60 : 3000)));
      text.feed(1);
    }
    return gpu::detail::current_gpu().free_bytes;
  };
  const std::size_t warm = serve(300);
  CHECK(serve(1000) + (4 << 20) >= warm);  // The driver hands out memory for graphs 2 MiB at a time.
}

TEST_CASE("a step may have more than 2^31 activations") {
  skip_without_gpu();
  constexpr int count = 1 << 16;
  const checkpoint file = synthetic_llama({.feed_forward = 33'024, .layers = 1, .formats = {format_id::f16}}).file;
  if (describe(file, sized(count, count)).memory.total() > gpu::detail::current_gpu().free_bytes)
    SKIP("the GPU has too little memory");
  const std::vector<token> tokens = random_tokens(count, 101);
  sequence text = load(file, sized(count, count)).start();
  const row whole = feed_in_chunks(text, tokens, {count}).at(count - 1);
  text.truncate(count - 20);
  CHECK(nmse(feed_in_chunks(text, std::span(tokens).last(20), {20}).at(count - 1), whole) <=
        in_kernels::limits.float_model);
}
