#pragma once

#include <tgraph/models/llama.hpp>

namespace tgraph::models {

/// Phi-3, 3.5 and 4. Once its packed matrices are cut apart, which copies nothing, it is a llama.
struct phi3 : llama<false, rope_mode::neox> {
  static void prepare(checkpoint& file, const options& wanted) {
    llama::prepare(file, wanted);
    for (int layer = 0; layer < settings(file).layers(); ++layer) {
      const std::int64_t hidden = settings(file, layer).count("feed_forward_length");
      cut_rows(file, layer, "ffn_up", {{"ffn_gate", hidden}, {"ffn_up", hidden}});
    }
  }
};

}  // namespace tgraph::models
