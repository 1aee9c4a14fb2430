// OpenAI's embeddings, and the reranking that Jina, Cohere and llama-server share.
#include "embeddings.hpp"

#include <algorithm>
#include <numeric>

#include "reading.hpp"

namespace cli::server {
namespace {

constexpr std::size_t most_embedded = 2048;  ///< For one request.

std::vector<field> counted_items(const field& list) {
  list.required().check(!list->empty() && list->size() <= most_embedded,
                        "a list of 1 to " + std::to_string(most_embedded) + " items");
  return list.items();
}

/// A string, token ids, or a list of either.
std::vector<tgraph::encoder_input> read_encoder_inputs(const field& input, const served_model& model) {
  const bool is_one =
      input.required()->is_string() || (input->is_array() && !input->empty() && (*input)[0].is_number());
  std::vector<tgraph::encoder_input> inputs;
  for (const field& one : is_one ? std::vector{input} : counted_items(input))
    inputs.push_back(one->is_array() ? tgraph::encoder_input{read_tokens(one, model)}
                                     : tgraph::encode_text(model.tokenizer, one.text()));
  return inputs;
}

json embedding_usage(std::span<const tgraph::encoder_input> inputs) {
  std::size_t tokens = 0;
  for (const tgraph::encoder_input& one : inputs) tokens += one.tokens.size();
  return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
}

}  // namespace

json answer_embeddings(const field& body, const served_model& model, const embed_function& embed) {
  if (!body["lora"]->empty()) body["lora"].refuse("is not supported here; embeddings have the server's own scales");
  const std::string format = body["encoding_format"].text("float");
  body["encoding_format"].check(format == "float" || format == "base64", R"("float" or "base64")");
  const std::vector<tgraph::encoder_input> inputs =
      read_encoder_inputs(body["input"].otherwise(body["content"]), model);
  json data = json::array();
  for (std::vector<float>& each : embed(inputs, false)) {
    const int size = static_cast<int>(each.size());
    each.resize(body["dimensions"].whole(size, 1, size));
    tgraph::make_unit(each);
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", format == "float" ? json(each) : json(in_base64(std::as_bytes(std::span(each))))}});
  }
  return {{"object", "list"}, {"model", model.name}, {"data", std::move(data)}, {"usage", embedding_usage(inputs)}};
}

json answer_rerank(const field& body, const served_model& model, const embed_function& embed) {
  constexpr std::size_t most_tokens = 1 << 24;  // The query comes with every document.
  const std::string query = body["query"].text();
  const std::vector<field> documents = counted_items(body["documents"]);
  body["query"].check(query.size() * documents.size() <= most_tokens, "shorter, for so many documents");
  std::vector<std::string> texts;
  std::vector<tgraph::encoder_input> inputs;
  inputs.reserve(documents.size());
  for (const field& each : documents)
    inputs.push_back(tgraph::encode_pair(model.tokenizer, query,
                                         texts.emplace_back(each->is_object() ? each["text"].text() : each.text())));
  const std::size_t wanted = body["top_n"].whole(static_cast<int>(inputs.size()), 1);
  const bool returns_documents = body["return_documents"].flag();

  const std::vector<std::vector<float>> scores = embed(inputs, true);
  std::vector<std::size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return std::pair(-scores[index][0], index); });
  json results = json::array();
  for (const std::size_t index : std::span(order).first(std::min(wanted, order.size()))) {
    json& result = results.emplace_back(json{{"index", index}, {"relevance_score", scores[index][0]}});
    if (returns_documents) result["document"] = {{"text", texts[index]}};
  }
  return {
      {"object", "list"}, {"model", model.name}, {"results", std::move(results)}, {"usage", embedding_usage(inputs)}};
}

}  // namespace cli::server
