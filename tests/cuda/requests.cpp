#include "support/cases/requests.hpp"

#include "gpu_options.hpp"
#include "support/cases/many_sequences.hpp"
#include "support/cases/random_serving.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double tolerance = 0.03;

served_loader on(const options& where) {
  return [where](cache_kind kind, options wanted) {
    wanted.device = where.device;
    wanted.lowering = where.lowering;
    return load(served_file(kind), wanted);
  };
}

cache_kind each_kind() { return GENERATE(cache_kind::dense, cache_kind::windowed, cache_kind::recurrent); }

}  // namespace

TEST_CASE("random requests at a small pool match runs alone, and no page leaks") {
  const served_loader load = on(each_lowering());
  const cache_kind kind = each_kind();
  const draft drafts = GENERATE(draft::none, draft::lookup);
  random_requests_match_runs_alone(load(kind, random_serving::small_pool(drafts)), load(kind, {}), tolerance, 1);
}

TEST_CASE("many requests share steps") { many_requests_share_steps(on(each_lowering()), each_kind(), tolerance); }
TEST_CASE("attention of many sequences writes the next matmul's input") {
  const options where = each_lowering();
  for (const int head_size : {64, 128, 256}) {
    const checkpoint file = synthetic_llama({.head_size = head_size,
                                             .group = 4,
                                             .width = 256,
                                             .feed_forward = 512,
                                             .formats = {format_id::q4_k, format_id::q6_k}})
                                .file;
    for (const int count : {17, 140})
      many_sequences_match_the_cpu(load(file, {where.device, where.lowering, 8, 0, count}),
                                   load(file, on_exact_cpu({.context = 8, .sequences = count})), count, 2e-3);
  }
}
TEST_CASE("a shared prompt is computed and stored once") {
  a_shared_prompt_is_computed_and_stored_once(on(each_lowering()), each_kind(), tolerance);
}
TEST_CASE("an agent computes only what changed") {
  an_agent_computes_only_what_changed(on(each_lowering()), each_kind(), tolerance);
}
TEST_CASE("those that are set aside go on") {
  requests_that_are_set_aside_go_on(on(each_lowering()), each_kind(), tolerance);
}
TEST_CASE("penalties, biases and masks apply") { penalties_biases_and_masks_apply(on(each_lowering())); }
TEST_CASE("a mask works with drafts") { a_mask_works_with_drafts(on(each_lowering())); }
TEST_CASE("one request's failure touches no other") {
  one_requests_failure_touches_no_other(on(each_lowering()), tolerance);
}

TEST_CASE("a saved sequence goes on, on either device") {
  const served_loader gpu = on(each_lowering());
  const served_loader cpu = on({.device = device::cpu});
  const cache_kind kind = each_kind();
  const cache_type type = GENERATE(cache_type::f16, cache_type::q8_0, cache_type::q4_0, cache_type::fp8);
  a_saved_sequence_goes_on(gpu, cpu, kind, type, type == cache_type::f16 ? tolerance : 0.1);
  a_saved_sequence_goes_on(cpu, gpu, kind, type, type == cache_type::f16 ? tolerance : 0.1);
}
