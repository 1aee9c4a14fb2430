// What each way of computing in fewer bits costs a model on a text:  divergence [MODEL TEXT_FILE]
// Without arguments it takes random models, with and without massive activations.
#include <tgraph/formats/quantize.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "support/synthetic_llama.hpp"

using namespace tgraph;

namespace {

constexpr int most_tokens = 2048;
constexpr int random_vocabulary = 1000;

struct path {
  const char* name;
  bool is_one_step;
  prefill_type products;
  cache_type cache;
  bool has_fp8_weights = false;
};

constexpr path paths[] = {{"exact", true, prefill_type::floating_point, cache_type::f16},
                          {"a token at a time", false, prefill_type::floating_point, cache_type::f16},
                          {"the default", true, prefill_type::automatic, cache_type::f16},
                          {"int8 prefill", true, prefill_type::integer, cache_type::f16},
                          {"Q8_0 cache", true, prefill_type::floating_point, cache_type::q8_0},
                          {"Q4_0 cache", true, prefill_type::floating_point, cache_type::q4_0},
                          {"FP8 cache", true, prefill_type::floating_point, cache_type::fp8},
                          {"FP8 weights", true, prefill_type::floating_point, cache_type::f16, true},
                          {"FP8 prefill", true, prefill_type::automatic, cache_type::f16, true}};

/// What `--quantize fp8` would make of the layers' matrices, were they floats.
checkpoint in_fp8(const checkpoint& file) {
  using detail::formats::fp8;
  checkpoint converted = file;
  for (const auto& [name, tensor] : file.tensors) {
    if (!name.starts_with("blk.") || tensor.rows() == 1 || tensor.columns() % fp8::block_values != 0) continue;
    const std::int64_t row_bytes = tensor.columns() / fp8::block_values * fp8::block_bytes;
    std::vector<std::uint8_t> bytes(tensor.rows() * row_bytes);
    for (std::int64_t row = 0; row < tensor.rows(); ++row)
      detail::encode_fp8_row(testing::decoded_row(tensor, row), &bytes[row * row_bytes]);
    converted.add_tensor(name, format_id::fp8, tensor.extents, std::move(bytes));
  }
  return converted;
}

/// After each token.
std::vector<std::vector<float>> log_probabilities(const checkpoint& file, std::span<const token> tokens,
                                                  const path& how) {
  const int count = static_cast<int>(tokens.size());
  model loaded = load(file, {.context = count,
                             .batch = how.is_one_step ? count : 1,
                             .cache_type = how.cache,
                             .logit_rows = std::max(count, 64),
                             .prefill_type = how.products});
  sequence text = loaded.start();
  std::vector<std::vector<float>> rows;
  const input all{&text, tokens, count};
  loaded.feed({&all, 1}, [&](int /*input*/, int /*index*/, std::span<const float> logits) {
    const float top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    for (float& each : rows.emplace_back(logits.begin(), logits.end()))
      each -= top + static_cast<float>(std::log(total));
  });
  return rows;
}

/// Four of Llama-3.1-8B's layers. Three dimensions have the value `massive` in one token of every `period`, and then
/// one dimension in 512 of each norm has a gain of 20.
checkpoint random_llama(float massive, int period) {
  constexpr int width = 4096;
  testing::synthetic made = testing::synthetic_llama({.head_size = 128,
                                                      .key_heads = 8,
                                                      .group = 4,
                                                      .width = width,
                                                      .feed_forward = 14336,
                                                      .vocabulary = random_vocabulary,
                                                      .layers = 4,
                                                      .formats = {format_id::q4_k}});
  made.set("attention.layer_norm_rms_epsilon", 1e-5);
  if (massive == 0) return made.file;
  std::vector<float> table(random_vocabulary * width);
  for (float& each : table) each = made.random.centred();
  for (int id = 0; id < random_vocabulary; id += period)
    for (const int column : {788, 1384, 4062}) table[id * width + column] = massive;
  made.add_floats("token_embd.weight", width, table);
  for (int norm = 0; norm < 8; ++norm) {
    std::vector<float> gain(width, 1);
    for (int i = 0; i < width / 512; ++i) gain[made.random.below(width)] = 20;
    made.add_floats(detail::concatenate("blk.", norm / 2, norm % 2 == 0 ? ".attn" : ".ffn", "_norm.weight"), width,
                    gain);
  }
  return made.file;
}

void compare(const char* title, const checkpoint& file, std::span<const token> tokens) {
  std::printf("%s\n", title);
  const auto exact = log_probabilities(file, tokens, paths[0]);
  const checkpoint rounded = in_fp8(file);
  for (const path& how : paths) {
    const auto rows = &how == paths ? exact : log_probabilities(how.has_fp8_weights ? rounded : file, tokens, how);
    double surprise = 0;
    double divergence = 0;
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      surprise -= rows[i][tokens[i + 1]];
      for (std::size_t id = 0; id < rows[i].size(); ++id)
        divergence += std::exp(exact[i][id]) * (exact[i][id] - rows[i][id]);
    }
    const auto scored = static_cast<double>(tokens.size() - 1);
    std::printf("%-18s perplexity %.3f, KL divergence %.2e\n", how.name, std::exp(surprise / scored),
                divergence / scored);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  require(count == 1 || count == 3, "usage: divergence [MODEL TEXT_FILE]");
  if (count == 1) {
    const std::vector<token> tokens = testing::random_tokens(most_tokens, random_vocabulary);
    compare("massive in a few tokens, as in Llama", random_llama(2000, 20), tokens);
    compare("massive in every token, as in Gemma", random_llama(200, 1), tokens);
    compare("no outliers", random_llama(0, 1), tokens);
    return 0;
  }
  const checkpoint file = open_checkpoint(arguments[1]);
  const detail::mapped_file text(arguments[2]);
  const std::vector<token> tokens = tokenizer(file).encode(std::string(text.bytes().begin(), text.bytes().end()));
  compare(arguments[1], file, std::span(tokens).first(std::min<std::size_t>(tokens.size(), most_tokens)));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
