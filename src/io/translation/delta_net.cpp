#include <tgraph/base/error.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "translation.hpp"

namespace tgraph::detail {
namespace {

std::vector<bool> recurrent_blocks(const translation& result) {
  const config& settings = result.settings;
  if (settings.has("layer_types")) return blocks_of_type(result, "linear_attention");
  const int interval = settings.count("full_attention_interval", 4);
  std::vector<bool> recurrent(result.blocks);
  for (int block = 0; block < result.blocks; ++block) recurrent[block] = (block + 1) % interval != 0;
  return recurrent;
}

/// transformers keeps the value heads of one key head together, as GGUF does for Qwen3-Next. For Qwen3.5, GGUF gives
/// value head `h` to key head `h mod key_heads`.
part_order value_head_order(const delta_net_sizes& sizes, delta_net_form form) {
  const bool is_dealt = form == delta_net_form::split;
  const std::int64_t group = sizes.value_heads / sizes.key_heads;
  part_order order;
  for (std::int64_t head = 0; head < sizes.value_heads; ++head)
    order.push_back(is_dealt ? head % sizes.key_heads * group + head / sizes.key_heads : head);
  return order;
}

/// The heads that pass through the convolution: queries, keys, then values.
part_order convolved_head_order(const delta_net_sizes& sizes, const part_order& values) {
  part_order order(2 * sizes.key_heads);
  std::iota(order.begin(), order.end(), 0);
  for (const std::int64_t head : values) order.push_back(2 * sizes.key_heads + head);
  return order;
}

/// `in_proj_qkvz` has, for each key head, its query, its key, its values and their gates.
std::vector<matrix_mapping> fused_projections(const delta_net_sizes& sizes) {
  const auto [head_size, key_heads, value_heads, kernel] = sizes;
  const std::int64_t group = value_heads / key_heads;
  const auto pick = [&](part_order& order, std::int64_t first, std::int64_t count) {
    for (std::int64_t key_head = 0; key_head < key_heads; ++key_head)
      for (std::int64_t head = first; head < first + count; ++head) order.push_back(key_head * 2 * (1 + group) + head);
  };
  part_order convolved;
  pick(convolved, 0, 1);
  pick(convolved, 1, 1);
  pick(convolved, 2, group);
  part_order gates;
  pick(gates, 2 + group, group);
  const std::int64_t rows = 2 * (key_heads + value_heads) * head_size;
  return {{"in_proj_qkvz", "attn_qkv", rows, head_size, convolved},
          {"in_proj_qkvz", "attn_gate", rows, head_size, gates},
          {"in_proj_ba", "ssm_ba", 2 * value_heads}};
}

std::vector<matrix_mapping> split_projections(const delta_net_sizes& sizes, const part_order& values) {
  const auto of_heads = [](const char* from, const char* to, std::int64_t head_rows, const part_order& heads) {
    return matrix_mapping{from, to, std::ssize(heads) * head_rows, head_rows, heads};
  };
  return {of_heads("in_proj_qkv", "attn_qkv", sizes.head_size, convolved_head_order(sizes, values)),
          of_heads("in_proj_z", "attn_gate", sizes.head_size, values), of_heads("in_proj_b", "ssm_beta", 1, values),
          of_heads("in_proj_a", "ssm_alpha", 1, values)};
}

}  // namespace

std::vector<matrix_mapping> delta_net_matrices(const delta_net_sizes& sizes, delta_net_form form, std::int64_t width) {
  const part_order values = value_head_order(sizes, form);
  std::vector all = form == delta_net_form::fused ? fused_projections(sizes) : split_projections(sizes, values);
  all.push_back({"out_proj", "ssm_out", width, width, {0}, std::ranges::is_sorted(values) ? part_order() : values});
  return all;
}

void translate_delta_net_settings(translation& result) {
  const config& settings = result.settings;
  settings.allow_only("attn_output_gate", "true");
  if (const std::string gate = settings.text("output_gate_type", "silu");
      gate != "silu" && gate != "swish" && !result.is_own_key("output_gate_type"))
    settings.refuse("output_gate_type", "only silu (or swish) is supported");

  const int head_size = settings.count("linear_key_head_dim", 128);
  if (head_size > max_head_size) settings.refuse("linear_key_head_dim", "the limit is 2^16");
  if (settings.count("linear_value_head_dim", 128) != head_size)
    settings.refuse("linear_value_head_dim", concatenate("it should equal linear_key_head_dim, which is ", head_size));
  const int key_heads = settings.count("linear_num_key_heads", 16);
  const int value_heads = settings.count("linear_num_value_heads", 32);
  if (value_heads % key_heads != 0)
    settings.refuse("linear_num_key_heads", concatenate("it should divide the ", value_heads, " value heads"));
  const int kernel = settings.count("linear_conv_kernel_dim", 4);

  result.delta_net = {head_size, key_heads, value_heads, kernel};
  result.recurrent = recurrent_blocks(result);
  result.set("ssm.state_size", head_size);
  result.set("ssm.group_count", key_heads);
  result.set("ssm.time_step_rank", value_heads);
  result.set("ssm.inner_size", static_cast<double>(head_size) * value_heads);
  result.set("ssm.conv_kernel", kernel);
}

void set_recurrent_blocks(translation& result) {
  const std::vector<bool>& all = result.recurrent;
  if (const int interval = full_attention_interval({all.begin(), all.begin() + result.blocks}); interval != 0) {
    result.set("full_attention_interval", interval);
  } else {
    result.set_list("attention.recurrent_layers", {all.begin(), all.end()});
  }
}

void translate_delta_net(translation& result, tensor_pool& pool, const block_names& block) {
  const auto [head_size, key_heads, value_heads, kernel] = result.delta_net;
  const block_names names{block.folder + "linear_attn.", block.gguf};
  // Taken first, so that the counts of heads are known to be real before anything is sized by them.
  const std::int64_t channels = (2 * key_heads + value_heads) * head_size;
  const std::vector<float> taps = pool.take_floats(names.folder + "conv1d.weight", {channels, 1, kernel});
  const part_order values = value_head_order(result.delta_net, result.architecture->delta_nets);
  result.add_floats(names.gguf + "ssm_conv1d.weight", reordered(taps, convolved_head_order(result.delta_net, values)),
                    channels);

  std::map<std::string, stored_tensor> taken;  // One matrix may become two.
  for (const matrix_mapping& each :
       delta_net_matrices(result.delta_net, result.architecture->delta_nets, result.width)) {
    const std::string from = names.folder + each.folder_name + ".weight";
    const std::string to = names.gguf + each.gguf_name + ".weight";
    if (!taken.contains(from))
      taken[from] = pool.take(from, {each.rows, each.gguf_name == "ssm_out" ? value_heads * head_size : result.width});
    if (each.row_runs.empty()) {
      result.model.tensors[to] = taken[from];
    } else {
      result.add_rows(to, taken[from], each.run_rows, each.row_runs);
      result.scattered[to].column_order = each.column_parts;
    }
  }

  std::vector<float> rates = pool.take_floats(names.folder + "A_log", {value_heads});
  for (float& rate : rates) rate = -std::exp(rate);
  result.add_floats(names.gguf + "ssm_a", reordered(rates, values));
  result.add_floats(names.gguf + "ssm_dt.bias",
                    reordered(pool.take_floats(names.folder + "dt_bias", {value_heads}), values));
  // The one norm of these models that is stored without its 1 taken off.
  result.add_floats(names.gguf + "ssm_norm.weight", pool.take_floats(names.folder + "norm.weight", {head_size}));
}

}  // namespace tgraph::detail
