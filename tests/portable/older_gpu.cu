// Every kind of kernel, compiled for sm_80 and held to an Ada GPU's shared memory. A newer GPU runs it from PTX.
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS q4_k, iq3_s, iq1_m, f32, f16, fp8
#endif
#define TGRAPH_MOST_SHARED_BYTES 101376

#include <tgraph/models/qwen35.hpp>
#include <tgraph/tgraph.cuh>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/logits.hpp"
#include "support/synthetic_hybrid.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("the code for older GPUs gives the CPU's logits") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  // The heads of Qwen3.5-27B and of Qwen3.5-35B-A3B take the most shared memory, and codebooks take some too.
  const hybrid_shape shape = GENERATE(hybrid_shape{.width = 256, .experts = 4, .format = format_id::q4_k},
                                      hybrid_shape{.state_size = 128,
                                                   .head_size = 256,
                                                   .query_heads = 6,
                                                   .width = 256,
                                                   .experts = 4,
                                                   .format = format_id::iq3_s},
                                      hybrid_shape{.state_size = 128,
                                                   .head_size = 256,
                                                   .query_heads = 8,
                                                   .width = 256,
                                                   .experts = 4,
                                                   .format = format_id::iq1_m});
  INFO(shape.query_heads << " heads of " << shape.head_size);
  const checkpoint file = synthetic_hybrid(shape).file;
  const std::vector<token> tokens = random_tokens(700, 101);
  const std::vector<std::size_t> chunks{1, 2, 3, 8, 16, 17, 150, 1};
  sequence on_cpu =
      cpu::load<models::qwen35moe>(file, {.threads = 1, .prefill_type = prefill_type::floating_point}).start();
  const observed expected = feed_in_chunks(on_cpu, tokens, chunks);

  constexpr int forks = 20;
  model loaded = gpu::load<models::qwen35moe>(
      file, {.lowering = GENERATE(lowering::kernels, lowering::persistent), .context = 800, .sequences = 1 + forks});
  sequence on_gpu = loaded.start();
  for (const auto& [index, logits] : feed_in_chunks(on_gpu, tokens, chunks))
    CHECK(nmse(logits, expected.at(index)) < 2e-3);

  const row next = feed_in_chunks(on_cpu, std::span(tokens).first(1), {1}).at(700);
  std::vector<sequence> texts;
  std::vector<input> inputs;
  texts.reserve(forks);
  while (texts.size() < forks) inputs.push_back({&texts.emplace_back(on_gpu.fork()), std::span(tokens).first(1)});
  loaded.feed(inputs, [&](int /*input*/, int /*index*/, std::span<const float> got) {
    CHECK(nmse({got.begin(), got.end()}, next) < 2e-3);
  });
}

TEST_CASE("the code for older GPUs multiplies in integers") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  const checkpoint file = synthetic_hybrid({.width = 512, .experts = 4, .format = format_id::q4_k}).file;
  const std::vector<token> tokens = random_tokens(700, 101);
  const auto logits_with = [&](prefill_type type) {
    sequence text = gpu::load<models::qwen35moe>(file, {.context = 700, .prefill_type = type}).start();
    return feed_in_chunks(text, tokens, {700}).at(699);
  };
  const double error = nmse(logits_with(prefill_type::integer), logits_with(prefill_type::floating_point));
  CHECK((error > 0 && error < 3e-3));
}

TEST_CASE("the code for older GPUs matches the CPU in integers, in halves and in FP8") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  const auto [format, products, limit] = GENERATE(std::tuple(format_id::q4_k, prefill_type::integer, 3e-3),
                                                  std::tuple(format_id::f16, prefill_type::automatic, 2e-5),
                                                  std::tuple(format_id::fp8, prefill_type::automatic, 2e-2));
  INFO(name_of(format));
  const checkpoint file = synthetic_hybrid({.width = 512, .experts = 4, .format = format}).file;
  const std::vector<token> tokens = random_tokens(700, 101);
  sequence on_cpu = cpu::load<models::qwen35moe>(file, {.prefill_type = prefill_type::floating_point}).start();
  sequence on_gpu = gpu::load<models::qwen35moe>(file, {.context = 700, .prefill_type = products}).start();
  CHECK(nmse(feed_in_chunks(on_gpu, tokens, {700}).at(699), feed_in_chunks(on_cpu, tokens, {700}).at(699)) < limit);
}
