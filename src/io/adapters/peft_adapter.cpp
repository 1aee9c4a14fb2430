#include <tgraph/io/mapped_file.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "../safetensors.hpp"
#include "../translation/translation.hpp"
#include "adapters.hpp"

namespace tgraph::detail {
namespace {

void refuse_other_methods(const config& peft) {
  peft.allow_only("peft_type", R"("LORA")");
  peft.allow_only("bias", R"("none")");
  for (const char* key : {"use_dora", "lora_bias", "use_qalora"}) peft.allow_only(key, "false");
  for (const char* key :
       {"layer_replication", "alora_invocation_tokens", "trainable_token_indices", "arrow_config", "use_bdlora"})
    if (peft.has(key)) peft.refuse(key, "only plain LoRA is supported; merge it into the model");
  if (!peft.is_text("init_lora_weights")) return;
  const std::string start = peft.text("init_lora_weights");
  if (start != "gaussian" && start != "eva" && start != "orthogonal")
    peft.refuse("init_lora_weights",
                "such an adapter changes the model's own weights; have PEFT convert it to plain LoRA");
}

/// PEFT takes the first pattern that matches the end of a module's name.
double alpha_of(const config& peft, std::string_view module) {
  const config patterns = peft.section("alpha_pattern");
  double alpha = 0;
  for (const std::string& key : patterns.keys()) {
    if (key.find_first_of(R"(\^$*+?()[]{}|)") != std::string::npos)
      patterns.refuse(key, "only names are supported here, and not regular expressions");
    if (module != key && !module.ends_with("." + key)) continue;
    if (alpha != 0 && alpha != patterns.positive(key)) patterns.refuse(key, "another pattern has the same module");
    alpha = patterns.positive(key);
  }
  return alpha != 0 ? alpha : peft.positive("lora_alpha", 8);
}

/// Where GGUF has the matrices that an architecture's folders have.
class matrix_names {
 public:
  matrix_names(const checkpoint& base, const open_options& options) : known_(base) {
    by_folder_name_.insert({"lm_head", {.folder_name = "lm_head", .gguf_name = "output"}});
    std::vector formats = stock_folder_formats();
    formats.insert(formats.begin(), options.folder_formats);
    for (const std::span<const folder_format> some : formats)
      for (const folder_format& format : some)
        for (int layer = 0; format.gguf_name == known_.architecture() && layer < known_.layers(); ++layer)
          add_layer(format, layer);
  }

  auto of(const std::string& folder_name) const {
    const auto [first, last] = by_folder_name_.equal_range(folder_name);
    return std::ranges::subrange(first, last) | std::views::values;
  }

 private:
  void add(std::string_view from, std::string_view to, int layer, matrix_mapping mapping = {}) {
    mapping.folder_name = with_number(from, layer);
    mapping.gguf_name = with_number(to, layer);
    if (std::ranges::count(of(mapping.folder_name), mapping.gguf_name, &matrix_mapping::gguf_name) == 0)
      by_folder_name_.insert({mapping.folder_name, mapping});
  }

  void add_layer(const folder_format& format, int layer) {
    for (const auto& group : format.renamed)
      for (const renamed_tensor& entry : group) add(entry.folder_name, entry.gguf_name, layer);
    for (const auto& group : format.tensors)
      for (const layer_tensor& entry : group)
        add(concatenate("layers.{}.", entry.folder_name), concatenate("blk.{}.", entry.gguf_name), layer,
            format.pairs_rope_rows ? paired(entry.role) : matrix_mapping());
    if (format.has_experts()) {
      add("layers.{}.mlp.gate", "blk.{}.ffn_gate_inp", layer);
      add("layers.{}.mlp.shared_expert_gate", "blk.{}.ffn_gate_inp_shexp", layer);
      for (const char* part : {"gate", "up", "down"})
        add(concatenate("layers.{}.mlp.shared_expert.", part, "_proj"), concatenate("blk.{}.ffn_", part, "_shexp"),
            layer);
    }
    if (!format.is_hybrid()) return;
    constexpr int most_heads = 1 << 12;
    const delta_net_sizes sizes{known_.count("ssm.state_size", max_head_size),
                                known_.count("ssm.group_count", most_heads),
                                known_.count("ssm.time_step_rank", most_heads)};
    const bool is_dealt = format.delta_nets == delta_net_form::split;
    require(sizes.value_heads % sizes.key_heads == 0 &&
                (known_.number("ssm.v_head_reordered", is_dealt ? 1 : 0) != 0) == is_dealt,
            "PEFT adapters need a model whose value heads are in the order that llama.cpp's converter gives");
    for (const matrix_mapping& each : delta_net_matrices(sizes, format.delta_nets, known_.count("embedding_length")))
      add("layers.{}.linear_attn." + each.folder_name, "blk.{}." + each.gguf_name, layer, each);
  }

  matrix_mapping paired(layer_tensor::kind role) const {
    if (role != layer_tensor::kind::query && role != layer_tensor::kind::key) return {};
    const int queries = known_.count("attention.head_count", 1 << 12);
    const char* keys = "attention.head_count_kv";
    const std::int64_t heads =
        role == layer_tensor::kind::key && known_.has(keys) ? known_.count(keys, queries) : queries;
    const int size = known_.has("attention.key_length") ? known_.count("attention.key_length", 1 << 12)
                                                        : known_.count("embedding_length", 1 << 20) / queries;
    return {.folder_name = {}, .gguf_name = {}, .rows = heads * size, .row_runs = paired_order(heads * size, size)};
  }

  settings known_;
  std::multimap<std::string, matrix_mapping> by_folder_name_;
};

low_rank_pair in_gguf_order(low_rank_pair pair, const matrix_mapping& mapping, const std::string& source) {
  const auto parts = std::ssize(mapping.column_parts);
  require((mapping.rows == 0 || mapping.rows == pair.b.rows) && (parts == 0 || pair.a.columns % parts == 0), source,
          ": the adapter of ", in_quotes(mapping.folder_name), " is for a matrix of ", pair.b.rows, " by ",
          pair.a.columns, "; it was made for another model");
  if (!mapping.row_runs.empty()) {
    const std::int64_t size = mapping.run_rows * pair.b.columns;
    float_matrix picked{mapping.run_rows * std::ssize(mapping.row_runs), pair.b.columns};
    for (const std::int64_t run : mapping.row_runs)
      std::ranges::copy(std::span(pair.b.values).subspan(run * size, size), std::back_inserter(picked.values));
    pair.b = std::move(picked);
  }
  for (std::int64_t rank = 0; parts > 0 && rank < pair.a.rows; ++rank) {
    const std::span row = std::span(pair.a.values).subspan(rank * pair.a.columns, pair.a.columns);
    std::ranges::copy(reordered(row, mapping.column_parts), row.begin());
  }
  return pair;
}

}  // namespace

adapter_pairs read_peft_adapter(const std::string& folder, const checkpoint& base, const open_options& options) {
  require(path_exists(folder + "/adapter_config.json"), folder,
          ": the folder has no adapter_config.json. Give a PEFT adapter's folder, or a GGUF adapter.");
  const config peft(folder + "/adapter_config.json");
  refuse_other_methods(peft);
  require(path_exists(folder + "/adapter_model.safetensors"), folder,
          ": the folder has no adapter_model.safetensors. PyTorch .bin files are not read.");

  constexpr std::string_view wrapper = "base_model.model.";
  const auto unwrapped = [&](std::string_view name) {
    return name.substr(name.starts_with(wrapper) ? wrapper.size() : 0);
  };
  // Beside an adapter of the output matrix, PEFT saves the model's own, and its token table.
  const auto is_wanted = [&](std::string_view name) {
    return is_text_tensor(unwrapped(name), {}) && !name.ends_with(".base_layer.weight");
  };
  const checkpoint file = read_safetensors(folder + "/adapter_model.safetensors", {is_wanted});

  const matrix_names names(base, options);
  adapter_pairs pairs;
  for (const auto& entry : file.tensors) {
    const std::string& name = entry.first;
    const std::string stem = name.substr(0, name.rfind(".lora_"));
    const std::string a = stem + ".lora_A.weight";
    const std::string b = stem + ".lora_B.weight";
    const auto mappings = names.of(std::string(without_wrappers(unwrapped(stem))));
    require((name == a || name == b) && !mappings.empty(), file.source, ": the tensor ", in_quotes(name),
            " is not LoRA for a plain matrix of this model. Adapters of token embeddings and of experts, and whole "
            "modules, are not supported; merge it into the model.");
    low_rank_pair pair = read_pair(file, a, b);
    const auto rank = static_cast<double>(pair.a.rows);
    pair.factor = alpha_of(peft, unwrapped(stem)) / (peft.flag("use_rslora", false) ? std::sqrt(rank) : rank);
    for (const matrix_mapping& mapping : mappings)
      pairs[mapping.gguf_name + ".weight"] = in_gguf_order(pair, mapping, file.source);
  }
  return pairs;
}

}  // namespace tgraph::detail
