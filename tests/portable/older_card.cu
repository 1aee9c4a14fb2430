// Every kind of kernel, compiled for sm_80 and held to an Ada card's shared memory. A newer card runs it from PTX.
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS q4_k, f32
#endif
#define TGRAPH_MOST_SHARED_BYTES 101376

#include <tgraph/models/qwen35.hpp>
#include <tgraph/tgraph.cuh>

#include <catch2/catch_test_macros.hpp>

#include "support/logits.hpp"
#include "support/synthetic_hybrid.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("the code for older cards gives the CPU's logits") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  const checkpoint file = synthetic_hybrid({.width = 256, .experts = 4, .format = format_id::q4_k}).file;
  const std::vector<token> tokens = random_tokens(700, 101);
  const std::vector<std::size_t> chunks{1, 2, 3, 8, 16, 17, 150, 1};
  sequence on_cpu = cpu::load<models::qwen35moe>(file, {.threads = 1}).start();
  const observed expected = feed_in_chunks(on_cpu, tokens, chunks);

  model loaded = gpu::load<models::qwen35moe>(file);
  CHECK(loaded.info().lowering == "kernels");
  sequence on_gpu = loaded.start();
  for (const auto& [index, logits] : feed_in_chunks(on_gpu, tokens, chunks))
    CHECK(nmse(logits, expected.at(index)) < 2e-3);
}
