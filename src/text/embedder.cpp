#include <tgraph/text/embedder.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tgraph {
namespace {

/// A token's type is on the fourth axis. None if all are of the first text.
std::vector<position> positions_of(const encoder_input& one) {
  const int size = static_cast<int>(one.tokens.size());
  std::vector<position> positions;
  for (int i = 0; one.second_start < size && i < size; ++i)
    positions.push_back({i, i, i, i >= one.second_start ? 1 : 0});
  return positions;
}

}  // namespace

encoder_input encode_text(const tokenizer& vocabulary, std::string_view text) {
  return {vocabulary.encode(text, {.add_end = true})};
}

encoder_input encode_pair(const tokenizer& vocabulary, std::string_view query, std::string_view document) {
  encoder_input pair = encode_text(vocabulary, query);
  if (!pair.tokens.empty() && vocabulary.piece(pair.tokens.back()) == "</s>")
    pair.tokens.push_back(pair.tokens.back());  // As RoBERTa has it.
  pair.second_start = static_cast<int>(pair.tokens.size());
  const std::vector<token> second = vocabulary.encode(document, {.add_start = false, .add_end = true});
  pair.tokens.insert(pair.tokens.end(), second.begin(), second.end());
  return pair;
}

void make_unit(std::span<float> vector) {
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (float& value : vector) value = static_cast<float>(value / std::max(length, 1e-12));
}

embedder::embedder(model loaded) : model_(std::move(loaded)) {
  require(info().pooling != pooling::none, "the model gives logits; load it with options::embeddings");
}

std::size_t embedder::embed_some(std::span<const encoder_input> inputs, std::span<std::vector<float>> results) {
  std::vector<sequence> texts;
  std::vector<std::vector<position>> positions;
  std::int64_t room = info().cache_tokens;
  for (const encoder_input& one : inputs) {
    room -= detail::round_up(std::ssize(one.tokens), detail::page_positions);
    if (room < 0 || std::ssize(texts) == info().sequences) break;
    texts.push_back(model_.start());
    positions.push_back(positions_of(one));
  }

  const bool averages = info().pooling == pooling::mean && !info().is_encoder;  // An encoder pools on the device.
  std::vector<input> all;
  all.reserve(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i)
    all.push_back({.target = &texts[i],
                   .tokens = inputs[i].tokens,
                   .outputs = averages ? static_cast<int>(inputs[i].tokens.size()) : 1,
                   .positions = positions[i]});
  model_.feed(all, [&](int text, int /*index*/, std::span<const float> values) {
    const float share = 1 / static_cast<float>(all[text].outputs);
    std::ranges::transform(results[text], values, results[text].begin(),
                           [share](float sum, float value) { return sum + share * value; });
  });
  return texts.size();
}

std::vector<std::vector<float>> embedder::embed(std::span<const encoder_input> inputs) {
  for (const encoder_input& one : inputs) {
    const auto number = &one - inputs.data() + 1;
    require(!one.tokens.empty(), "input ", number, " has no tokens");
    require(std::ssize(one.tokens) <= info().context, error_kind::context_full, "input ", number, " has ",
            one.tokens.size(), " tokens, which do not fit the context of ", info().context, "; shorten or divide it");
  }
  std::vector<std::vector<float>> results(inputs.size(), std::vector<float>(info().vocabulary));
  for (std::size_t done = 0; done < inputs.size();)
    done += embed_some(inputs.subspan(done), std::span(results).subspan(done));
  for (std::vector<float>& each : results) {
    require(std::ranges::all_of(each, [](float value) { return std::isfinite(value); }), error_kind::bad_file,
            "an embedding is not all finite numbers; the weights may be damaged");
    if (info().has_unit_embeddings) make_unit(each);
  }
  return results;
}

std::vector<std::vector<float>> embedder::embed(const tokenizer& vocabulary, std::span<const std::string_view> texts) {
  std::vector<encoder_input> inputs;
  for (const std::string_view text : texts) inputs.push_back(encode_text(vocabulary, text));
  return embed(inputs);
}

std::vector<float> embedder::rerank(const tokenizer& vocabulary, std::string_view query,
                                    std::span<const std::string_view> documents) {
  require(info().pooling == pooling::rank && info().vocabulary == 1, "the model is not a reranker with one score");
  std::vector<encoder_input> inputs;
  for (const std::string_view document : documents) inputs.push_back(encode_pair(vocabulary, query, document));
  std::vector<float> scores;
  for (const std::vector<float>& each : embed(inputs)) scores.push_back(each[0]);
  return scores;
}

}  // namespace tgraph
