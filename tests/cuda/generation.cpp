#include <catch2/generators/catch_generators.hpp>

#include "gpu_options.hpp"
#include "support/cases/sampling.hpp"
#include "support/cases/speculation.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("sampling in a model picks what the sampler would") { sampling_matches_picking(each_lowering()); }
TEST_CASE("a token generator gives what a plain loop gives") { generating_matches_a_plain_loop(each_lowering()); }
TEST_CASE("sampling from logits without a number is an error") {
  logits_without_a_number_are_an_error(each_lowering());
}
TEST_CASE("the nextn head conforms") { nextn_conforms(each_lowering(), GENERATE("qwen35", "qwen35moe")); }
TEST_CASE("the head borrows the trunk's matrices, and may outlive it") {
  the_head_borrows_the_trunks_matrices(each_lowering());
}

TEST_CASE("greedy drafts change nothing") {
  greedy_drafts_change_nothing(each_lowering(), GENERATE(draft::mtp, draft::lookup));
}

TEST_CASE("sampled drafts keep the distribution") {
  sampled_drafts_keep_the_distribution(each_lowering(), GENERATE(draft::mtp, draft::lookup));
}

TEST_CASE("drafts are the same whether the device or the host samples them") {
  model loaded = load_drafting(each_lowering(), draft::mtp);
  const auto answer = [&](bool on_host) {
    return token_generator(
               loaded,
               {.sampling = {.temperature = 1}, .max_tokens = 100, .drafts_on_host = on_host, .adapts_drafts = false})
        .complete(random_tokens(20, 4));
  };
  const generation on_device = answer(false);
  const generation on_host = answer(true);
  CHECK(on_device.tokens == on_host.tokens);
  CHECK(on_device.accepted_tokens == on_host.accepted_tokens);
  check_some_drafts_accepted(on_device.accepted_tokens, on_device.drafted_tokens);
}
