#pragma once

#include <tgraph/io/folder_config.hpp>
#include <tgraph/models/stock_decoder.hpp>
#include <tgraph/ops/pool.hpp>
#include <tgraph/ops/rowwise.hpp>
#include <tgraph/plan/report.hpp>

#include <algorithm>
#include <string>

namespace tgraph::models {

/// BERT and XLM-RoBERTa, as embedders. A token's type is its position on the fourth axis.
struct bert {
  static constexpr tensor embed(builder& g) {
    const auto sum = embedding(g.matrix("token_embd")) + position_embedding(g.matrix("position_embd")) +
                     position_embedding(g.matrix("token_types"), 3);
    return norm(g, sum, "token_embd_norm", "token_embd_norm.bias");
  }

  static constexpr tensor layer(builder& g, tensor x) {
    const auto keys = g.cache("keys", "cache_owner");  // Nothing is kept, so all layers use the first's.
    const auto values = g.cache("values", "cache_owner");
    store(keys, decoder::project_heads(g, "attn_k", x));
    store(values, decoder::project_heads(g, "attn_v", x));
    const auto attended =
        attention<forms::usual_heads, forms::whole_text>(decoder::project_heads(g, "attn_q", x), keys, values);
    x = norm(g, x + g.matrix("attn_output") * merge(attended), "attn_output_norm", "attn_output_norm.bias");
    return norm(g, x + g.matrix("ffn_down") * gelu_erf(g.matrix("ffn_up") * x), "layer_output_norm",
                "layer_output_norm.bias");
  }

  static constexpr tensor pool(builder& g, tensor x) { return pool_text(x, g.number("pooling_type")); }
  static constexpr tensor head(builder& /*g*/, tensor x) { return x * 1.0; }

  static constexpr tensor norm(builder& g, tensor x, const char* gain, const char* bias) {
    return layer_norm(x, g.vector(gain), g.vector(bias), g.number("attention.layer_norm_epsilon"));
  }

  static constexpr bool uses_whole_file = true;
  static constexpr auto tensor_parallel = decoder::tensor_parallel;

  static void translate(folder_config& config) {
    config.allow_only("is_decoder", "false");
    config.allow_only("position_embedding_type", R"("absolute")");
    const int skipped =
        config.text("model_type") == "bert" ? 0 : 1 + std::min(config.count("pad_token_id", 1, 0), 1 << 20);
    config.set("skipped_positions", skipped);
    config.set("context_length", config.count("max_position_embeddings", 512, skipped + 1) - skipped);
    config.set("block_count", config.count("num_hidden_layers", 12));
    config.set("embedding_length", config.count("hidden_size", 768));
    config.set("attention.head_count", config.count("num_attention_heads", 12));
    config.set("attention.layer_norm_epsilon", config.positive("layer_norm_eps", 1e-12));
    for (const char* start : {"embeddings.position_ids", "embeddings.token_type_ids", "cls.", "lm_head."})
      config.ignore_tensors(start);

    const bool ranks =
        config.has("architectures") && std::ranges::any_of(config.texts("architectures"), [](const std::string& name) {
          return name.ends_with("ForSequenceClassification");
        });
    if (ranks) config.set("pooling_type", static_cast<int>(pooling::rank));
    if (!ranks || skipped > 0) config.ignore_tensors("pooler.");
  }

  static constexpr const char* gguf_name = "bert";
  // clang-format off
  static constexpr renamed_tensor own_tensors[] = {
      {"embeddings.position_embeddings",              "position_embd"},
      {"embeddings.token_type_embeddings",            "token_types"},
      {"embeddings.LayerNorm",                        "token_embd_norm"},
      {"encoder.layer.{}.attention.self.query",       "blk.{}.attn_q"},
      {"encoder.layer.{}.attention.self.key",         "blk.{}.attn_k"},
      {"encoder.layer.{}.attention.self.value",       "blk.{}.attn_v"},
      {"encoder.layer.{}.attention.output.dense",     "blk.{}.attn_output"},
      {"encoder.layer.{}.attention.output.LayerNorm", "blk.{}.attn_output_norm"},
      {"encoder.layer.{}.intermediate.dense",         "blk.{}.ffn_up"},
      {"encoder.layer.{}.output.dense",               "blk.{}.ffn_down"},
      {"encoder.layer.{}.output.LayerNorm",           "blk.{}.layer_output_norm"},
      {"pooler.dense",                                "cls"},
      {"classifier",                                  "cls.output"},
      {"classifier.dense",                            "cls"},
      {"classifier.out_proj",                         "cls.output"}};
  static constexpr auto format_of = [](const char* model_type) -> folder_format {
    return {.model_type = model_type, .gguf_name = gguf_name, .tensors = {}, .activation = "gelu", .tied = true,
            .translate = translate, .renamed = {own_tensors}, .token_table = "embeddings.word_embeddings",
            .final_norm = ""};
  };
  // clang-format on
  static constexpr folder_format hugging_face[] = {format_of("bert"), format_of("xlm-roberta"), format_of("roberta")};

  static void prepare(checkpoint& file, const options& /*wanted*/) {
    const settings known(file);
    fill_in_defaults(file);
    for (int layer = 0; layer < known.layers(); ++layer) cut_qkv(file, layer);
    if (known.number("attention.causal", 0) == 0) file.metadata.erase(known.full_key("attention.causal"));
    if (known.number("pooling_type", 0) == 0) file.set(known.full_key("pooling_type"), static_cast<int>(pooling::mean));
    file.set(known.full_key("cache_owner"), 0);

    const auto positions = file.tensors.find("position_embd.weight");
    if (known.number("skipped_positions", 0) == 0 || positions == file.tensors.end()) return;
    stored_tensor& table = positions->second;
    const int skipped =
        known.count("skipped_positions", static_cast<int>(std::min<std::int64_t>(table.extents[1], 1 << 30)));
    table.bytes = table.bytes.subspan(skipped * table.row_bytes());
    table.extents[1] -= skipped;
  }
};

/// Cross-encoders, which score a query and a document together.
struct bert_reranker : bert {
  static constexpr tensor head(builder& g, tensor x) { return g.matrix("cls.output") * tanh(g.matrix("cls") * x); }

  static constexpr std::span<const folder_format> hugging_face{};
  static bool claims(const checkpoint& file) { return file.tensors.contains("cls.output.weight"); }

  static void prepare(checkpoint& file, const options& wanted) {
    require(file.tensors.contains("cls.weight"), error_kind::bad_file, file.source,
            ": the reranker lacks its pooler's matrix, which llama.cpp's converter drops; use its Hugging Face folder");
    file.set(settings(file).full_key("pooling_type"), static_cast<int>(pooling::rank));
    bert::prepare(file, wanted);
  }
};

}  // namespace tgraph::models
