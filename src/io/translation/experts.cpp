#include <tgraph/base/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>

#include "translation.hpp"

namespace tgraph::detail {
namespace {

void add_shared_expert(translation& result, tensor_pool& pool, const block_names& block) {
  const std::int64_t width = result.width;
  const std::int64_t inner = result.experts.shared_width;
  const std::string from = block.folder + "mlp.shared_expert";
  auto& tensors = result.model.tensors;
  result.add_floats(block.gguf + "ffn_gate_inp_shexp.weight", pool.take_floats(from + "_gate.weight", {width}));
  tensors[block.gguf + "ffn_gate_shexp.weight"] = pool.take(from + ".gate_proj.weight", {inner, width});
  tensors[block.gguf + "ffn_up_shexp.weight"] = pool.take(from + ".up_proj.weight", {inner, width});
  tensors[block.gguf + "ffn_down_shexp.weight"] = pool.take(from + ".down_proj.weight", {width, inner});
}

}  // namespace

void translate_expert_settings(translation& result) {
  const config& settings = result.settings;
  const expert_fallbacks& fallback = result.architecture->experts;
  if (!settings.flag("norm_topk_prob", fallback.normalises))
    settings.refuse("norm_topk_prob", "it must be true: the chosen experts' weights always add up to 1");
  settings.allow_only("mlp_only_layers", "[]");
  settings.allow_only("decoder_sparse_step", "1");

  // transformers saves Qwen3-MoE's count under the second name.
  const int count = settings.count("num_experts", settings.count("num_local_experts", fallback.count));
  const int used = settings.count("num_experts_per_tok", fallback.used);
  if (used > count) settings.refuse("num_experts_per_tok", concatenate("there are only ", count, " experts"));
  const int width = settings.count("moe_intermediate_size", fallback.width);
  result.experts = {count, width};
  result.set("expert_count", count);
  result.set("expert_used_count", used);
  result.set("expert_feed_forward_length", width);
  if (fallback.shared_width == 0) return;

  const int shared_width = settings.count("shared_expert_intermediate_size", fallback.shared_width);
  result.experts.shared_width = shared_width;
  result.set("expert_shared_feed_forward_length", shared_width);
}

void translate_experts(translation& result, tensor_pool& pool, const block_names& block) {
  const auto [count, inner, shared_width] = result.experts;
  const std::int64_t width = result.width;
  result.add_floats(block.gguf + "ffn_gate_inp.weight",
                    pool.take_floats(block.folder + "mlp.gate.weight", {count, width}), count);

  const std::string packed = block.folder + "mlp.experts.";
  if (pool.has(packed + "gate_up_proj") || pool.has(packed + "down_proj")) {
    auto& tensors = result.model.tensors;
    tensors[block.gguf + "ffn_gate_up_exps.weight"] = pool.take(packed + "gate_up_proj", {count, 2 * inner, width});
    tensors[block.gguf + "ffn_down_exps.weight"] = pool.take(packed + "down_proj", {count, width, inner});
  } else {
    result.add_stacked(pool, block.gguf + "ffn_gate_exps.weight", packed, ".gate_proj.weight", count, inner, width);
    result.add_stacked(pool, block.gguf + "ffn_up_exps.weight", packed, ".up_proj.weight", count, inner, width);
    result.add_stacked(pool, block.gguf + "ffn_down_exps.weight", packed, ".down_proj.weight", count, width, inner);
  }
  if (shared_width != 0) add_shared_expert(result, pool, block);
}

}  // namespace tgraph::detail
