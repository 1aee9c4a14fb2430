#include <tgraph/models/llama.hpp>
#include <tgraph/models/loading/compile.hpp>
#include <tgraph/plan/runs.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <string>
#include <vector>

#include "support/errors.hpp"
#include "support/interrupted_llama.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using Catch::Matchers::ContainsSubstring;

namespace {

/// "x" is a stage that needs a kernel. In the result, a stage is "P" or "k" by its run.
std::string runs_of(const std::string& stages) {
  std::vector<std::string> obstacles;
  for (const char each : stages) obstacles.emplace_back(each == 'x' ? "its own" : "");
  std::string drawn;
  for (const detail::run& part : detail::cut_into_runs(obstacles)) {
    REQUIRE(part.first == std::ssize(drawn) - std::ranges::count(drawn, ' '));
    CHECK(part.reason.empty() == (part.how == lowering::persistent));
    drawn += std::string(part.end - part.first, part.how == lowering::persistent ? 'P' : 'k') + ' ';
  }
  return drawn;
}

template <architecture Architecture>
plan_report describe_on(const gpu::detail::device_limits& gpu, const llama_shape& shape, const options& wanted = {}) {
  using namespace gpu::detail;
  return gpu::detail::describe_on(
      gpu, tgraph::detail::bind<Architecture>(synthetic_llama(shape).file, wanted),
      recorded<decode_program<Architecture, rules::batch>, program<Architecture, rules::batch>>, wanted);
}

const gpu::detail::device_limits ada = gpu::detail::limits_of_target("sm_89");

}  // namespace

TEST_CASE("only stretches that repay the detour are persistent") {
  CHECK(runs_of("...") == "PPP ");
  CHECK(runs_of("........x.") == "PPPPPPPP kk ");
  CHECK(runs_of(".x........") == "kk PPPPPPPP ");
  CHECK(runs_of("........x...x........") == "PPPPPPPP kkkkk PPPPPPPP ");
  CHECK(runs_of(".......x.......") == "kkkkkkkkkkkkkkk ");
}

TEST_CASE("an op with its own kernel in the head leaves every layer in the persistent kernel") {
  const plan_report plan = describe_on<interrupted_head>(ada, {.layers = 4});
  CHECK(plan.model.lowering == "persistent");
  REQUIRE(plan.runs.size() == 2);
  CHECK((plan.runs[0].lowering == "persistent" && plan.runs[0].stages == 1 + 4 * 5));
  CHECK((plan.runs[1].lowering == "kernels" && plan.runs[1].start == "head"));
  CHECK(plan.runs[1].reason == "the stage \"halve\" in head needs a kernel of its own");
  REQUIRE(plan.model.fallbacks.size() == 1);
  CHECK_THAT(plan.model.fallbacks[0], ContainsSubstring(plan.runs[1].reason));
}

TEST_CASE("a run of kernels knows which activations cross its ends") {
  const detail::bound_model model = detail::bind<interrupted_layers>(synthetic_llama({.layers = 5}).file, {});
  const detail::plan plan =
      make_plan(model, detail::program<interrupted_layers, rules::decode>::graphs, 1, detail::memory_reuse::never);
  const auto found = std::ranges::find(plan.stages, std::string_view("halve"), &detail::stage::name);
  const int index = static_cast<int>(found - plan.stages.begin());
  const auto [entering, leaving] = boundary_of(plan, {lowering::kernels, index, index + 1});

  // The layer's input skips the op too, so it must get its tag back.
  REQUIRE(entering.size() == 1);
  REQUIRE(leaving.size() == 2);
  CHECK(entering[0].activation == found->operands[0].activation);
  for (const int wanted : {found->operands[0].activation, found->results[0].activation})
    CHECK(std::ranges::count(leaving, wanted, &detail::stage_operand::activation) == 1);
}

TEST_CASE("each cause for doing without the persistent kernel is named") {
  gpu::detail::device_limits gpu = ada;
  llama_shape shape;
  const int cause = GENERATE(0, 1, 2);
  if (cause == 0) shape.feed_forward = 20'000;
  if (cause == 1) gpu.has_cooperative_launch = false;
  if (cause == 2) gpu.capability = 87;
  const char* words[] = {"\"matmul_with_epilogue\" in layer 0 needs too much shared memory", "cooperative", "sm_87"};

  const model_info info = describe_on<models::llama>(gpu, shape).model;
  CHECK(info.lowering == "kernels");
  REQUIRE(info.fallbacks.size() == 1);
  CHECK_THAT(info.fallbacks[0], ContainsSubstring(words[cause]));
  CHECK(describe_on<models::llama>(gpu, shape, {.lowering = lowering::kernels}).model.fallbacks.empty());

  const auto insist = [&] { return describe_on<models::llama>(gpu, shape, {.lowering = lowering::persistent}); };
  if (cause == 2) {
    CHECK(insist().model.lowering == "persistent");
  } else {
    check_error(insist, {"the persistent kernel cannot run", words[cause]});
  }
}

TEST_CASE("a batch that does not fit the persistent kernel is a fallback only if the options call for it") {
  CHECK(describe_on<models::llama>(ada, {}, {.sequences = 8}).model.fallbacks.empty());
  CHECK_THAT(describe_on<models::llama>(ada, {}, {.sequences = 16}).model.fallbacks.at(0),
             ContainsSubstring("9 tokens"));
}

TEST_CASE("a stage that could not be launched is refused when it is planned") {
  gpu::detail::device_limits small = ada;
  small.shared_bytes = 48 << 10;
  check_error([&] { describe_on<models::llama>(small, {}); }, {"bytes of shared memory", "RTX 4090", "49152"});
}
