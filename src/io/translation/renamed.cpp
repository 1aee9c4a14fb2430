#include "translation.hpp"

namespace tgraph::detail {
namespace {

constexpr std::string_view placeholder = "{}";

void stack_experts(translation& result, tensor_pool& pool, const std::string& from, const std::string& to) {
  const stored_tensor* first = pool.find(with_number(from, 0));
  if (first == nullptr) return;
  const std::size_t place = from.find(placeholder);
  result.add_stacked(pool, to, from.substr(0, place), from.substr(place + placeholder.size()),
                     settings(result.model).count("expert_count"), first->rows(), first->columns());
}

void rename_parts(translation& result, tensor_pool& pool, const std::string& from, const std::string& to) {
  for (int part = 0; pool.has(with_number(from, part)); ++part)
    result.model.tensors[with_number(to, part)] = pool.take(with_number(from, part));
}

void rename_tensor(translation& result, tensor_pool& pool, const renamed_tensor& entry, int block) {
  for (const std::string_view ending : {"", ".weight", ".bias"}) {
    const std::string from = concatenate(with_number(entry.folder_name, block), ending);
    const std::string to = concatenate(with_number(entry.gguf_name, block), ending);
    if (from.find(placeholder) != std::string::npos) {
      if (ending != ".weight") continue;
      to.find(placeholder) == std::string::npos ? stack_experts(result, pool, from, to)
                                                : rename_parts(result, pool, from, to);
    } else if (pool.has(from)) {
      require(result.model.find_tensor(to) == nullptr, pool.source(), ": tensor \"", from,
              "\" is there under another name too");
      if (entry.is_transposed && ending != ".bias") {
        result.add_transposed(to, pool.take(from));
      } else if (entry.is_norm) {
        result.add_norm(to, pool.take_vector(from));
      } else {
        result.model.tensors[to] = pool.take(from);
      }
    }
  }
}

}  // namespace

std::string with_number(std::string_view pattern, int number) {
  std::string name(pattern);
  const std::size_t place = name.find(placeholder);
  return place == std::string::npos ? name : name.replace(place, placeholder.size(), std::to_string(number));
}

void translate_renamed(translation& result, tensor_pool& pool) {
  const std::span head = result.architecture->prediction_tensors;
  const bool predicts = !head.empty() && pool.has(with_number(head[0].folder_name, result.blocks) + ".weight");
  for (const auto& group : result.architecture->renamed)
    for (const renamed_tensor& entry : group)
      for (int block = 0; block < result.blocks + (predicts ? 1 : 0); ++block)
        rename_tensor(result, pool, entry, block);
  if (!predicts) return;
  for (const renamed_tensor& entry : head) rename_tensor(result, pool, entry, result.blocks);
  for (const auto& group : result.architecture->tensors)
    for (const layer_tensor& entry : group)
      rename_tensor(result, pool,
                    {concatenate("layers.{}.", entry.folder_name), concatenate("blk.{}.", entry.gguf_name)},
                    result.blocks);
  result.set("block_count", result.blocks + 1);
  result.set("nextn_predict_layers", 1);
}

}  // namespace tgraph::detail
