#include "support/cases/families.hpp"

#include "cpu_options.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("each family serves batches, forks and truncation, whole and split") {
  options split = on_cpu;
  split.split = {3, 1, 2};
  for (const checkpoint& file : {families::deepseek2(2, 32), families::gemma4(64), families::gpt_oss(),
                                 families::lfm2moe(), families::deepseek4(64, 3), families::qwen4exp(32, 3)})
    for (const options& wanted : {on_cpu, split}) family_serves_batches(file, wanted, 45, 1e-6);
}

TEST_CASE("sparse families save their sequences and share prefixes") {
  for (const checkpoint& file : {families::deepseek4(64, 3), families::qwen4exp(32, 3)})
    family_saves_and_shares(file, on_cpu, 1e-9);
}

TEST_CASE("texts that share steps have the embeddings that they have alone") {
  texts_share_steps(families::bert(), on_cpu, 1e-6);
  texts_share_steps(synthetic_llama().file, on_cpu, 1e-6);
}

TEST_CASE("an embedder refuses a model that gives logits") {
  check_error([] { embedder(load(synthetic_llama().file, on_cpu)); }, {"embeddings"});
}
