#include "support/cases/offload.hpp"

#include "gpu_options.hpp"
#include "support/cases/families.hpp"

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

TEST_CASE("experts in host memory give the same bits") {
  options wanted = each_lowering();
  wanted.context = 200;
  const std::vector<token> tokens = random_tokens(200, families::vocabulary);
  for (const checkpoint& file : {families::gpt_oss(), families::glm4moe(), families::lfm2moe()}) {
    INFO(file.text("general.architecture"));
    const auto run = [&](int host_expert_layers) {
      wanted.host_expert_layers = host_expert_layers;
      model loaded = load(file, wanted);
      CHECK((loaded.plan().memory.host_weights > 0) == (host_expert_layers > 0));
      sequence text = loaded.start();
      return feed_in_chunks(text, tokens, {1, 1, 4, 12, 150, 1});
    };
    CHECK((run(all_layers) == run(0)));
  }
}
