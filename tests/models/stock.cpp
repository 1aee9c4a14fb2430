#include <tgraph/models/stock.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/errors.hpp"
#include "support/reference.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

observed run(const checkpoint& file, const std::vector<token>& tokens) {
  sequence text = load(file, {.device = device::cpu}).start();
  return feed_showing_all(text, tokens);
}

}  // namespace

TEST_CASE("what the stock models cannot run is refused by name") {
  const checkpoint unknown = synthetic("mamba").file;
  check_error([&] { load(unknown); }, {"synthetic", "\"mamba\" is not supported", "llama"});
  check_error([&] { describe(unknown); }, {"\"mamba\" is not supported"});
  check_error([&] { load(checkpoint{}); }, {"general.architecture"});

  synthetic made = synthetic_llama();
  check_error([&] { load(made.file, {.device = device::cpu, .lowering = lowering::persistent}); }, {"GPU", "CPU"});
  made.set("expert_count", 8);
  check_error([&] { load(made.file); }, {"ffn_gate_inp", "missing"});
}

TEST_CASE("a model too large for memory is described, but not loaded") {
  const checkpoint file = synthetic_llama().file;
  const options huge{.device = device::cpu, .context = 1 << 24, .sequences = 4096};
  const std::size_t halves_each_position = 2 * 2 * 2 * 16;  // Layers, keys and values, heads, head size.
  CHECK(describe(file, huge).memory.cache == (halves_each_position * 2 * 4096) << 24);
  check_error([&] { load(file, huge); }, {"too little memory", "shorter context"});
}

TEST_CASE("describe gives the plan that load runs") {
  const checkpoint file = synthetic_llama().file;
  const options wanted{.device = device::cpu, .context = 100, .batch = 7, .sequences = 2};
  const plan_report described = describe(file, wanted);
  const plan_report loaded = load(file, wanted).plan();
  for (const model_info& info : {described.model, loaded.model}) {
    CHECK(info.architecture + " " + info.device + " " + info.lowering == "llama cpu threads");
    CHECK(std::vector{info.vocabulary, info.layers, info.context, info.batch, info.sequences} ==
          std::vector{101, 2, 100, 7, 2});
  }
  CHECK(described.memory.weights == loaded.memory.weights);
  CHECK(described.memory.cache == loaded.memory.cache);
  CHECK(described.memory.work_space == loaded.memory.work_space);
  REQUIRE(described.stages.size() == loaded.stages.size());
  for (std::size_t i = 0; i < loaded.stages.size(); ++i) {
    CHECK(described.stages[i].name == loaded.stages[i].name);
    CHECK(described.stages[i].inputs == loaded.stages[i].inputs);
  }
  CHECK(loaded.stages.at(1).fused == std::vector<std::string>{"rms_norm", "matmul", "matmul", "matmul"});
}

TEST_CASE("the head size and rotated dimensions may be left out") {
  synthetic made = synthetic_llama();
  const std::vector<token> tokens = random_tokens(20, 101);
  const rows wanted = reference::llama(made.file, tokens);
  made.file.metadata.erase("llama.attention.key_length");
  made.file.metadata.erase("llama.rope.dimension_count");
  CHECK(worst_nmse(run(made.file, tokens), wanted) <= 2e-5);
}

TEST_CASE("frequency factors are used when the file has them") {
  synthetic made = synthetic_llama();
  const std::vector<token> tokens = random_tokens(20, 101);
  made.set("rope.freq_base", 5000 * 256);
  const rows wanted = reference::llama(made.file, tokens);
  made.set("rope.freq_base", 5000);
  made.add_floats("rope_freqs.weight", 8, {1, 2, 4, 8, 16, 32, 64, 128});  // The same as a base 256 times as large.
  CHECK(worst_nmse(run(made.file, tokens), wanted) <= 2e-5);
}

TEST_CASE("a model keeps its weights when the checkpoint is gone") {
  const std::vector<token> tokens = random_tokens(5, 101);
  sequence text = load(synthetic_llama().file, {.device = device::cpu}).start();
  const checkpoint other = synthetic_llama({.has_biases = true}).file;  // It would take over the freed memory.
  CHECK(worst_nmse(feed_showing_all(text, tokens), reference::llama(synthetic_llama().file, tokens)) <= 2e-5);
}
