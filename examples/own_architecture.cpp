// An architecture from outside the library, with the whole tgraph command around it. It is IBM's Granite 3, which is a
// Llama with four more factors. g++ builds it for the CPU, and nvcc for a GPU too.
#include <tgraph/command.hpp>
#include <tgraph/models/stock_decoder.hpp>
#ifdef __CUDACC__
#include <tgraph/models/loading/compile.cuh>
#else
#include <tgraph/models/loading/compile.hpp>
#endif

using namespace tgraph;

struct divide : pointwise {
  static constexpr const char* name = "divide";
  using signature = tensor(tensor, tensor);
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T a, T b) { return a / b; }
};

struct granite : models::stock_decoder {
  static constexpr tensor embed(builder& g) { return decoder::embed(g) * g.number("embedding_scale"); }

  static constexpr tensor layer(builder& g, tensor x) {
    const auto h = norm(g, x, "attn_norm");
    const auto queries = rope<rope_mode::normal>(project_heads(g, "attn_q", h), g.angles());
    const auto keys = rope<rope_mode::normal>(project_heads(g, "attn_k", h), g.angles());
    const auto scale = g.number("residual_scale");
    x = x + attend(g, queries, keys, project_heads(g, "attn_v", h), attention_settings(g)) * scale;
    return x + feed_forward(g, norm(g, x, "ffn_norm")) * scale;
  }

  static constexpr tensor head(builder& g, tensor x) {
    return function<divide>{}(decoder::head(g, x), g.number("logit_scale"));
  }

  static constexpr const char* gguf_name = "granite";
  static constexpr folder_setting factors[] = {{"embedding_multiplier", "embedding_scale", 1},
                                               {"residual_multiplier", "residual_scale", 1},
                                               {"attention_multiplier", "attention.scale", 1},
                                               {"logits_scaling", "logit_scale", 1}};
  static constexpr folder_format hugging_face[] = {
      {.model_type = "granite",
       .gguf_name = gguf_name,
       .tensors = {layer_tensors::attention, layer_tensors::feed_forward_norm, layer_tensors::feed_forward},
       .settings = factors,
       .windows = window_rule::nothing,
       .pairs_rope_rows = true,
       .context = 2048}};
};

int main(int count, char** words) {
#ifdef __CUDACC__
  return run_command(count, words, {gpu::compile<granite>()});
#else
  return run_command(count, words, {cpu::compile<granite>()});
#endif
}
