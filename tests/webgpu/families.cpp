#include "support/cases/families.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "back_end.hpp"
#include "support/cases/adapters.hpp"
#include "support/cases/drafters.hpp"
#include "support/cases/random_serving.hpp"
#include "support/cases/requests.hpp"
#include "support/cases/sampling.hpp"
#include "support/cases/speculation.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double family_limit = 2e-5;
constexpr double serving_limit = 0.03;

served_loader on(const options& where) {
  return [where](cache_kind kind, options wanted) {
    wanted.device = where.device;
    return load(served_file(kind), wanted);
  };
}

cache_kind each_kind() { return GENERATE(cache_kind::dense, cache_kind::windowed, cache_kind::recurrent); }

}  // namespace

TEST_CASE("families match the CPU in steps of every kind") {
  skip_without_real_gpu();
  for (const checkpoint& file : {families::gemma4(288), families::gpt_oss(), families::lfm2moe(), families::gemma3(66)})
    family_serves_batches(file, on_webgpu(), 300, family_limit);
}

TEST_CASE("adapters match merged weights") {
  sequences_have_their_own_scales(llama_shape{.feed_forward = 99}, on_webgpu(), {1, 2, 20, 1}, family_limit);
}

TEST_CASE("encoders match the CPU") { texts_share_steps(families::bert(), on_webgpu(), family_limit); }

TEST_CASE("sampling in a model picks what the sampler would") { sampling_matches_picking(on_webgpu()); }
TEST_CASE("a token generator gives what a plain loop gives") {
  skip_without_real_gpu();
  generating_matches_a_plain_loop(on_webgpu());
}
TEST_CASE("sampling from logits without a number is an error") { logits_without_a_number_are_an_error(on_webgpu()); }
TEST_CASE("penalties, biases and masks apply") { penalties_biases_and_masks_apply(on(on_webgpu())); }

TEST_CASE("greedy drafts change nothing") {
  greedy_drafts_change_nothing(on_webgpu(), GENERATE(draft::mtp, draft::lookup));
}

TEST_CASE("random requests at a small pool match runs alone, and no page leaks") {
  skip_without_real_gpu();
  const served_loader load = on(on_webgpu());
  const cache_kind kind = each_kind();
  random_requests_match_runs_alone(load(kind, random_serving::small_pool(draft::lookup)), load(kind, {}), serving_limit,
                                   1);
}

TEST_CASE("one request's failure touches no other") {
  one_requests_failure_touches_no_other(on(on_webgpu()), serving_limit);
}

TEST_CASE("a saved sequence goes on, on either device") {
  const served_loader gpu = on(on_webgpu());
  const served_loader cpu = on({.device = device::cpu});
  const cache_kind kind = each_kind();
  const cache_type type = GENERATE(cache_type::f16, cache_type::q8_0, cache_type::q4_0, cache_type::fp8);
  a_saved_sequence_goes_on(gpu, cpu, kind, type, type == cache_type::f16 ? serving_limit : 0.1);
  a_saved_sequence_goes_on(cpu, gpu, kind, type, type == cache_type::f16 ? serving_limit : 0.1);
}
