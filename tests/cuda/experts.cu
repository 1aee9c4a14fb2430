#include "back_ends.cuh"
#include "support/cases/expert_ops.hpp"
#include "support/cases/many_sequences.hpp"
#include "support/cases/mixture.hpp"

using namespace tgraph::testing;

GPU_TEST_CASE("expert products conform") { expert_products_conform<TestType>(std::same_as<TestType, in_one_kernel>); }
GPU_TEST_CASE("an expert may be chosen twice, or be out of range") {
  skip_without_gpu();
  repeated_and_stray_choices_work<TestType>();
}
GPU_TEST_CASE("many experts share a long step") { many_experts_share_a_long_step<TestType>(); }
TEST_CASE("busy experts give the same bits each time") { busy_experts_repeat_their_bits<in_kernels>(); }
GPU_TEST_CASE("routing follows its definition") { routing_follows_its_definition<TestType>(); }

GPU_TEST_CASE("a mixture of experts matches the reference") {
  const loader stock = [](const tgraph::checkpoint& file, const tgraph::options& wanted) {
    skip_without_gpu();
    return tgraph::load(file, wanted);
  };
  mixture::check(stock, TestType::limits);
}

TEST_CASE("from 13 sequences on, experts are sorted") {
  skip_without_gpu();
  const tgraph::checkpoint file =
      mixture::make_file({256, 768, 16, 8, tgraph::format_id::q4_k, tgraph::format_id::q6_k});
  for (const int count : {12, 13, 16})
    many_sequences_match_the_cpu(tgraph::load(file, {.context = 8, .sequences = count}),
                                 tgraph::load(file, on_exact_cpu({.context = 8, .sequences = count})), count,
                                 in_kernels::limits.quantised_model);
}

TEST_CASE("long steps of experts match the reference in halves, in FP8 and in integers") {
  skip_without_gpu();
  using enum tgraph::format_id;
  // FP8's inputs cost 7e-4 in each of three matrices, or more under the gate. The worst token has twice the mean.
  for (const auto& [format, limit] : {std::pair(bf16, 2e-5), {fp8, 6e-3}, {q4_k, 1e-3}})
    for (const bool is_packed : {false, true}) {
      INFO(name_of(format));
      const mixture::sizes given{256, 512, 6, 3, format, format, is_packed};
      const tgraph::checkpoint file = mixture::make_file(given);
      const rows by_token = mixture::expect(file, given);
      const std::vector<tgraph::token> tokens = random_tokens(900, mixture::vocabulary);
      rows wanted;
      for (const tgraph::token id : tokens) wanted.push_back(by_token[id]);
      tgraph::sequence text = tgraph::load(file, {.context = 900, .logit_rows = 900}).start();
      CHECK(worst_nmse(feed_showing_all(text, tokens), wanted) <= limit);
    }
}
