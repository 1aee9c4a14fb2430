#include "support/cases/families.hpp"

#include "gpu_options.hpp"
#include "support/cases/adapters.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double family_limit = 2e-5;

}  // namespace

TEST_CASE("families with latent rows match the CPU") {
  const options wanted = each_lowering();
  family_serves_batches(families::deepseek2(20, 512), wanted, 300, family_limit);
  family_serves_batches(families::deepseek2(3, 32), wanted, 1100, family_limit);
}

TEST_CASE("families with wide heads match the CPU") {
  const options wanted = each_lowering();
  for (const int size : {64, 288, 512}) family_serves_batches(families::gemma4(size), wanted, 700, family_limit);
}

TEST_CASE("families with wide rows in a quantised cache match the CPU") {
  options wanted = each_lowering();
  wanted.cache_type = GENERATE(cache_type::q8_0, cache_type::q4_0, cache_type::fp8);
  const double limit = wanted.cache_type == cache_type::q8_0 ? 2e-3 : 0.1;  // Values near a step round either way.
  for (const checkpoint& file : {families::deepseek2(4, 512), families::gemma4(512)})
    family_serves_batches(file, wanted, 200, limit);
}

TEST_CASE("families match the CPU with long steps in integers") {
  options wanted = each_lowering();
  wanted.prefill_type = prefill_type::integer;
  for (const checkpoint& file : {synthetic_llama({.has_biases = true}).file, families::gemma4(64), families::lfm2moe()})
    family_serves_batches(file, wanted, 700, 3e-3);
}

TEST_CASE("long steps of coarse weights, and of FP8, stay close to the CPU by default") {
  const auto [format, limit] = GENERATE(std::pair(format_id::q4_k, 5e-3), std::pair(format_id::fp8, 2e-2));
  const checkpoint file =
      synthetic_llama({.head_size = 64, .width = 256, .feed_forward = 512, .formats = {format}}).file;
  for (const int longest : {400, 700}) family_serves_batches(file, each_lowering(), longest, limit);
}

TEST_CASE("a feed-forward's hidden values keep their range on the way to its second half") {
  const float size = GENERATE(1.0F, 1e-9F, 1e9F);
  synthetic made =
      synthetic_llama({.head_size = 64, .width = 256, .feed_forward = 768, .layers = 1, .formats = {format_id::bf16}});
  made.add_random("blk.0.ffn_up.weight", 256, 768, format_id::bf16, size / 16);
  made.add_random("blk.0.ffn_down.weight", 768, 256, format_id::bf16, 1 / size / 16);
  family_serves_batches(made.file, each_lowering(), 700, family_limit);
}

TEST_CASE("families with expert biases and short convolutions match the CPU") {
  const options wanted = each_lowering();
  for (const checkpoint& file : {families::gpt_oss(), families::lfm2moe()})
    family_serves_batches(file, wanted, 300, family_limit);
}

// Every block is listed, so that no rounding changes a choice.
TEST_CASE("families with sparse attention match the CPU") {
  const options wanted = each_lowering();
  for (const checkpoint& file :
       {families::deepseek4(512, 200), families::deepseek4(64, 200), families::qwen4exp(256, 200)}) {
    family_serves_batches(file, wanted, 600, family_limit);
    family_saves_and_shares(file, wanted, family_limit);
  }
}

TEST_CASE("families with post-norms match the CPU at any width") {
  const options wanted = each_lowering();
  // In a projection's prologue; held by a block of its own; and neither.
  for (const int width : {2816, 5376, 66}) family_serves_batches(families::gemma3(width), wanted, 40, family_limit);
}

TEST_CASE("families with adapters match merged weights") {
  const options wanted = each_lowering();
  for (const llama_shape& shape :
       {llama_shape{.width = 512, .vocabulary = 304, .has_biases = true}, llama_shape{.feed_forward = 99}})
    sequences_have_their_own_scales(shape, wanted, {1, 2, 5, 20, 1, 200, 1}, family_limit);
  requests_reuse_only_caches_of_their_scales(wanted);
}

TEST_CASE("families that embed match the CPU") {
  options wanted = each_lowering();
  texts_share_steps(synthetic_llama().file, wanted, family_limit);
  wanted.lowering = lowering::automatic;
  texts_share_steps(families::bert(), wanted, family_limit);
}
