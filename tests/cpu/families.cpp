#include <tgraph/models/deepseek2.hpp>
#include <tgraph/models/deepseek4.hpp>
#include <tgraph/models/gpt_oss.hpp>
#include <tgraph/models/lfm2.hpp>

#include <catch2/catch_test_macros.hpp>

#include "back_end.hpp"
#include "support/logits.hpp"
#include "support/synthetic_families.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Each fusion that no random graph has.
struct parts : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + models::deepseek2::attend_latently(g, x, true);
    const auto centred = layer_norm(x, g.vector("ffn_norm"), g.vector("ffn_norm"), g.literal(0.01));
    x = x + norm(g, norm(g, models::lfm2::short_convolution(g, x), "ffn_norm") - centred, "ffn_norm");
    x = function<models::deepseek4::limited_swiglu>{}(g.matrix("shortconv.b") * x, g.matrix("shortconv.c") * x,
                                                      g.literal(1.5));
    const auto [chosen, weights] = models::route_by_settings(g, x);
    const auto inner = function<models::gpt_oss::clamped_swiglu>{}(expert_matmul(g.experts("ffn_gate_exps"), chosen, x),
                                                                   expert_matmul(g.experts("ffn_up_exps"), chosen, x));
    return weighted_sum(weights, expert_matmul(g.experts("ffn_down_exps"), chosen, inner));
  }
};

checkpoint file_of_parts() {
  constexpr int width = families::width;
  families::maker made("test", {{"attention.head_count", 2},
                                {"attention.key_length_mla", 48},
                                {"attention.kv_lora_rank", 32},
                                {"rope.dimension_count", 32},
                                {"expert_gating_func", 2}});
  made.set("block_count", 1);
  made.start_layer(0);
  made.gains({"ffn_norm"});
  made.gains({"attn_kv_a_norm"}, 32);
  made.matrix("attn_q", width, 2 * 48);
  made.matrix("attn_k_b", 16, 2 * 32);
  made.matrix("attn_v_b", 32, 2 * 32);
  for (const char* name :
       {"attn_kv_a_mqa", "attn_output", "shortconv.b", "shortconv.c", "shortconv.u", "shortconv.out_proj"})
    made.matrix(name, width, width);
  made.add_random("blk.0.shortconv.conv.weight", 3, width);
  made.add_gain("blk.0.exp_probs_b.bias", families::experts);
  made.has_biases = true;
  made.mixture();
  return made.as_decoder();
}

}  // namespace

TEST_CASE("latent attention, gated convolutions, post-norms and gated units agree fused and unfused") {
  const std::vector<token> tokens = random_tokens(40, families::vocabulary);
  model unfused = cpu_back_end::load<parts, rules::unfused>(file_of_parts(), sized(40));
  model fused = cpu_back_end::load<parts, rules::batch>(file_of_parts(), sized(40));
  CHECK(fused.plan().stages.size() < unfused.plan().stages.size());
  sequence plain = unfused.start();
  rows wanted;
  for (const auto& entry : feed_showing_all(plain, tokens)) wanted.push_back(entry.second);
  sequence text = fused.start();
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 2, 20, 1}), wanted) <= cpu_back_end::limits.fusion);
}
