#pragma once

#include <tgraph/models/llama.hpp>
#include <tgraph/models/packed.hpp>

namespace tgraph::models {

/// Phi-3, 3.5 and 4. Once its packed matrices are cut apart, which copies nothing, it is a llama.
struct phi3 : llama<true, rope_mode::neox> {
  static void prepare(checkpoint& file, const options& wanted) {
    decoder::prepare(file, wanted);
    for (int layer = 0; layer < settings(file).layers(); ++layer) {
      const settings known(file, layer);
      const std::int64_t size = known.count("attention.key_length");
      const std::int64_t queries = size * known.count("attention.head_count");
      const std::int64_t keys =
          known.has("attention.head_count_kv") ? size * known.count("attention.head_count_kv") : queries;
      const std::int64_t hidden = known.count("feed_forward_length");
      cut_rows(file, layer, "attn_qkv", {{"attn_q", queries}, {"attn_k", keys}, {"attn_v", keys}});
      cut_rows(file, layer, "ffn_up", {{"ffn_gate", hidden}, {"ffn_up", hidden}});
    }

    const settings known(file);
    const bool is_long =
        wanted.context > known.number("rope.scaling.original_context_length", known.number("context_length", 4096));
    if (const stored_tensor* factors =
            file.find_tensor(is_long ? "rope_factors_long.weight" : "rope_factors_short.weight")) {
      file.tensors["rope_freqs.weight"] = *factors;
    } else {
      file.add_floats("rope_freqs.weight", std::vector<float>(known.count("rope.dimension_count", 1 << 14) / 2, 1));
    }
  }
};

}  // namespace tgraph::models
