// Steps that leave the persistent kernel for an op with its own kernel, and come back.
#include <tgraph/runtime/load.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <algorithm>

#include "back_ends.cuh"
#include "support/interrupted_llama.hpp"
#include "support/logits.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

const checkpoint& seven_layers() {
  static const checkpoint file = synthetic_llama({.layers = 7}).file;
  return file;
}

model load_interrupted(int sequences = 1) {
  skip_without_gpu();
  return gpu::load<interrupted_layers>(seven_layers(), {.lowering = lowering::persistent, .sequences = sequences});
}

}  // namespace

TEST_CASE("runs of both kinds give the CPU's logits") {
  model loaded = load_interrupted();
  std::string kinds;
  for (const run_report& run : loaded.plan().runs) kinds += run.lowering[0];
  CHECK(kinds == "kpkpk");

  const std::vector<token> tokens = random_tokens(400, 101);
  const std::vector<std::size_t> chunks{1, 1, 1, 3, 8, 1, 40, 2, 1};
  sequence on_cpu = cpu::load<interrupted_layers>(seven_layers(), {.threads = 1}).start();
  const observed expected = feed_in_chunks(on_cpu, tokens, chunks);
  sequence text = loaded.start();
  for (const auto& [index, logits] : feed_in_chunks(text, tokens, chunks))
    CHECK(nmse(logits, expected.at(index)) <= in_kernels::limits.float_model);
  CHECK(loaded.counts().persistent_steps > loaded.counts().steps * 3 / 4);
}

TEST_CASE("no result of a run of kernels depends on the step's tag") {
  sequence text = load_interrupted().start();
  text.feed(random_tokens(5, 101));
  const auto last_logits = [&] {
    text.truncate(5);
    const std::span<const float> logits = text.feed(7);
    return std::vector(logits.begin(), logits.end());
  };
  const std::vector<float> first = last_logits();
  for (int step = 0; step < 5; ++step) CHECK(last_logits() == first);
}

TEST_CASE("steps with several runs can be queued") {
  model loaded = load_interrupted(2);
  const std::vector<token> prompt = random_tokens(5, 101);
  const std::vector<token> queued =
      token_generator(loaded, {.sampling = {.temperature = 0}, .max_tokens = 40}).complete(prompt).tokens;

  REQUIRE(queued.size() == 40);
  sequence text = loaded.start();
  std::span<const float> logits = text.feed(prompt);
  for (const token id : queued) {
    REQUIRE(id == std::ranges::max_element(logits) - logits.begin());
    logits = text.feed(id);
  }
}

TEST_CASE("a profile times the stages of every run") {
  for (const stage_report& stage : load_interrupted().start().profile().stages)
    CHECK((stage.microseconds > 0 || stage.name == "embedding"));
}
