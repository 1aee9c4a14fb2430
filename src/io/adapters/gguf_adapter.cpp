#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/io/gguf.hpp>

#include <cmath>

#include "adapters.hpp"

namespace tgraph::detail {

adapter_pairs read_gguf_adapter(const std::string& path, const checkpoint& base) {
  const checkpoint file = read_gguf(path);
  require(file.text("general.type", "model") == "adapter" && file.text("adapter.type", "") == "lora", path,
          ": this is not a LoRA adapter");
  require(file.text("general.architecture") == base.text("general.architecture"), path,
          ": the adapter is for the architecture ", in_quotes(file.text("general.architecture")), ", but the model is ",
          in_quotes(base.text("general.architecture")));
  require(file.find_metadata("adapter.alora.invocation_tokens") == nullptr, path,
          ": adapters that start at certain tokens (aLoRA) are not supported");
  const double alpha = file.number("adapter.lora.alpha", 0);
  require(std::abs(alpha) <= 1e9, path, ": \"adapter.lora.alpha\" is ", alpha);

  adapter_pairs pairs;
  for (const auto& entry : file.tensors) {
    const std::string& name = entry.first;
    require(name.ends_with(lora_a_ending) || name.ends_with(lora_b_ending), path, ": the adapter replaces the tensor ",
            in_quotes(name), ", which is not supported; merge it into the model");
    const std::string matrix = name.substr(0, name.rfind('.'));
    require(matrix != "token_embd.weight", path,
            ": adapters of the token embeddings are not supported; merge it into the model");
    if (pairs.contains(matrix)) continue;
    low_rank_pair& pair = pairs[matrix] = read_pair(file, matrix + lora_a_ending, matrix + lora_b_ending);
    if (alpha != 0) pair.factor = alpha / static_cast<double>(pair.a.rows);
  }
  return pairs;
}

}  // namespace tgraph::detail
