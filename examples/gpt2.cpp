// GPT-2 from outside the library, with the whole tgraph command around it. It learns its positions, has LayerNorm, and
// its folders share no name with a Llama's. g++ builds it for the CPU, and nvcc for a GPU too.
//
//     gpt2 run openai-community/gpt2 "The capital of France is" -n 20
#include <tgraph/command.hpp>
#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/rowwise.hpp>
#ifdef __CUDACC__
#include <tgraph/models/loading/compile.cuh>
#else
#include <tgraph/models/loading/compile.hpp>
#endif

using namespace tgraph;

struct gpt2 : models::stock_decoder {
  static constexpr tensor embed(builder& g) {
    return decoder::embed(g) + position_embedding(g.matrix("position_embd"));
  }

  static constexpr tensor layer(builder& g, tensor x) {
    const auto h = norm(g, x, "attn_norm", "attn_norm.bias");
    x = x + attend(g, project_heads(g, "attn_q", h), project_heads(g, "attn_k", h), project_heads(g, "attn_v", h));
    return x + g.matrix("ffn_down") * gelu(g.matrix("ffn_up") * norm(g, x, "ffn_norm", "ffn_norm.bias"));
  }

  static constexpr tensor head(builder& g, tensor x) {
    return g.matrix("output") * norm(g, x, "output_norm", "output_norm.bias");
  }

  static constexpr tensor norm(builder& g, tensor x, const char* gain, const char* bias) {
    return layer_norm(x, g.vector(gain), g.vector(bias), g.number("attention.layer_norm_epsilon"));
  }

  static void translate(folder_config& config) {
    config.allow_only("scale_attn_weights", "true");
    config.allow_only("scale_attn_by_inverse_layer_idx", "false");
    config.set("block_count", config.count("n_layer", 12));
    config.set("context_length", config.count("n_positions", 1024));
    config.set("embedding_length", config.count("n_embd", 768));
    config.set("attention.head_count", config.count("n_head", 12));
    config.set("attention.layer_norm_epsilon", config.positive("layer_norm_epsilon", 1e-5));
    for (int layer = 0; layer < config.translated().layers(); ++layer)
      for (const char* mask : {".attn.bias", ".attn.masked_bias"})
        config.ignore_tensors("h." + std::to_string(layer) + mask);
  }

  static constexpr const char* gguf_name = "gpt2";
  static constexpr bool transposed = true;
  static constexpr renamed_tensor tensors[] = {{"wpe", "position_embd"},
                                               {"h.{}.ln_1", "blk.{}.attn_norm"},
                                               {"h.{}.attn.c_attn", "blk.{}.attn_qkv", transposed},
                                               {"h.{}.attn.c_proj", "blk.{}.attn_output", transposed},
                                               {"h.{}.ln_2", "blk.{}.ffn_norm"},
                                               {"h.{}.mlp.c_fc", "blk.{}.ffn_up", transposed},
                                               {"h.{}.mlp.c_proj", "blk.{}.ffn_down", transposed},
                                               {"ln_f", "output_norm"}};
  static constexpr folder_format hugging_face[] = {{.model_type = "gpt2",
                                                    .gguf_name = gguf_name,
                                                    .tensors = {},
                                                    .activation = "gelu_new",
                                                    .activation_key = "activation_function",
                                                    .tied = true,
                                                    .translate = translate,
                                                    .renamed = {tensors},
                                                    .token_table = "wte",
                                                    .final_norm = ""}};
};

int main(int count, char** words) {
#ifdef __CUDACC__
  return run_command(count, words, {gpu::compile<gpt2>()});
#else
  return run_command(count, words, {cpu::compile<gpt2>()});
#endif
}
