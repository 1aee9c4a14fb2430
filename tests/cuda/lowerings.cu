#include <vector>

#include "back_ends.cuh"
#include "support/errors.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

model load_llama(lowering how, const llama_shape& shape = {}) {
  skip_unless_supported(how);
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
  skip_unless_supported(lowering::persistent);
  llama_shape shape;
  shape.feed_forward = 60'000;  // Its floats fill an SM's shared memory.
  shape.layers = 1;
  check_error([&] { load_llama(lowering::persistent, shape); }, {"matmul_with_epilogue", "shared memory"});
  model loaded = load_llama(lowering::automatic, shape);
  CHECK(loaded.info().lowering == "kernels");
  CHECK(std::isfinite(loaded.start().feed(1)[0]));
}

TEST_CASE("a model that does not fit the card is refused, with the sizes") {
  skip_unless_supported(lowering::kernels);
  options wanted = sized(1 << 24, 512, 4096);
  wanted.device = device::cuda;
  check_error([&] { load(synthetic_llama().file, wanted); }, {"too little memory", "MiB free"});
}
