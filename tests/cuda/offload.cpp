#include "support/cases/offload.hpp"

#include "gpu_options.hpp"
#include "support/cases/families.hpp"
#include "support/cases/mixture.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("a divided llama matches the reference") {
  divided_llama_matches_the_reference(stock_architectures(), each_lowering());
}
TEST_CASE("a budget takes all the layers that fit") {
  a_budget_takes_all_the_layers_that_fit(stock_architectures(), each_lowering());
}
TEST_CASE("a divided model saves and drafts") {
  a_divided_model_saves_and_drafts(stock_architectures(), each_lowering());
}

namespace {

checkpoint many_experts(bool is_packed = false) {
  return mixture::make_file({256, 256, 32, 4, format_id::q4_k, format_id::q6_k, is_packed});
}

}  // namespace

// The steps are short, gathered and streamed in turn, while the cache changes.
TEST_CASE("experts in host memory give the same bits") {
  options wanted = each_lowering();
  wanted.context = 1600;
  const std::vector<token> tokens = random_tokens(1600, mixture::vocabulary);
  for (const checkpoint& file :
       {families::gpt_oss(), families::glm4moe(), families::lfm2moe(), many_experts(), many_experts(true)}) {
    INFO(file.text("general.architecture"));
    const auto run = [&](int host_expert_layers, int cached_experts) {
      wanted.host_expert_layers = host_expert_layers;
      wanted.cached_experts = cached_experts;
      model loaded = load(file, wanted);
      CHECK((loaded.plan().memory.host_weights > 0) == (host_expert_layers > 0));
      CHECK(loaded.info().cached_experts == cached_experts);
      sequence text = loaded.start();
      std::vector<std::size_t> chunks(60, 1);
      chunks.insert(chunks.end(), {4, 12, 20, 150, 1, 1, 40, 600, 1, 3, 600});
      return feed_in_chunks(text, tokens, chunks);
    };
    const observed on_gpu = run(0, 0);
    for (const int cached : {0, 1, 3}) CHECK((run(all_layers, cached) == on_gpu));
  }
}

TEST_CASE("the experts that a text chooses come to the GPU") {
  options wanted = each_lowering();
  wanted.host_expert_layers = all_layers;
  wanted.cached_experts = 4;
  model loaded = load(many_experts(), wanted);
  const auto repeat = [&](int steps) {
    const step_counts before = loaded.counts();
    for (int step = 0; step < steps; ++step) loaded.start().feed(5);
    return std::pair(loaded.counts().expert_hits - before.expert_hits,
                     loaded.counts().expert_misses - before.expert_misses);
  };
  CHECK(repeat(200).second > 0);
  const auto [hits, misses] = repeat(100);
  CHECK(hits > 0);
  CHECK(misses == 0);
}
