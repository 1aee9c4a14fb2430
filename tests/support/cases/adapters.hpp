#pragma once

#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/logits.hpp"
#include "support/synthetic_llama.hpp"

// A model with LoRA adapters gives what it would with their products added to its weights.
namespace tgraph::testing {

using scale_pair = std::array<float, 2>;

/// The first adapter has a rank of 3 on every matrix, and the second one of 18 on two in three.
inline checkpoint llama_with_adapters(const llama_shape& shape) {
  synthetic made = synthetic_llama(shape);
  int count = 0;
  for (const auto& [name, matrix] : checkpoint(made.file).tensors) {
    if (matrix.rows() == 1 || name == "token_embd.weight") continue;
    std::vector<float> owners(3, 0);
    owners.resize(count++ % 3 == 0 ? 3 : 21, 1);
    const auto ranks = static_cast<int>(owners.size());
    made.add_matrix(name + detail::lora_a_ending, static_cast<int>(matrix.columns()), ranks, format_id::f16);
    made.add_random(name + detail::lora_b_ending, ranks, static_cast<int>(matrix.rows()), format_id::f32, 0.1F);
    made.file.add_floats(name + detail::lora_owners_ending, owners);
  }
  made.file.add_floats("blk.0.ffn_up.scale", {0.5F});
  made.file.set(detail::adapter_count_key, 2);
  made.file.set(detail::adapter_scale_key(0), 1);
  made.file.set(detail::adapter_scale_key(1), 0);
  return made.file;
}

inline checkpoint merged(const checkpoint& adapted, scale_pair scales) {
  synthetic made;
  made.file = adapted;
  made.file.metadata.erase(detail::adapter_count_key);
  made.file.tensors.erase("blk.0.ffn_up.scale");
  std::erase_if(made.file.tensors, [](const auto& entry) { return detail::is_of_adapter(entry.first); });
  for (const auto& [name, matrix] : adapted.tensors) {
    const stored_tensor* a = adapted.find_tensor(name + detail::lora_a_ending);
    if (a == nullptr) continue;
    const std::vector<float> owners = decoded_row(adapted.tensors.at(name + detail::lora_owners_ending));
    std::vector<float> all;
    for (int down = 0; down < matrix.rows(); ++down) {
      std::vector<float> sum = decoded_row(matrix, down);
      for (float& value : sum) value *= name == "blk.0.ffn_up.weight" ? 0.5F : 1;
      const std::vector<float> b = decoded_row(adapted.tensors.at(name + detail::lora_b_ending), down);
      for (int rank = 0; rank < a->rows(); ++rank)
        for (std::size_t i = 0; const float value : decoded_row(*a, rank))
          sum[i++] += scales[static_cast<int>(owners[rank])] * b[rank] * value;
      all.insert(all.end(), sum.begin(), sum.end());
    }
    made.add_floats(name, static_cast<int>(matrix.columns()), all);
  }
  return made.file;
}

inline rows logits_when_merged(const checkpoint& adapted, scale_pair scales, std::span<const token> tokens) {
  model plain = load(merged(adapted, scales), {.device = device::cpu, .context = static_cast<int>(tokens.size())});
  sequence text = plain.start();
  rows all;
  for (const auto& entry : feed_showing_all(text, tokens)) all.push_back(entry.second);
  return all;
}

/// Three sequences share each step, in which each has so many tokens.
inline void sequences_have_their_own_scales(const llama_shape& shape, options wanted, const std::vector<int>& counts,
                                            double limit) {
  const checkpoint file = llama_with_adapters(shape);
  const std::vector<scale_pair> scales{{1, 0}, {0, 0}, {-0.5F, 1.5F}};
  wanted.context = 0;
  for (const int count : counts) wanted.context += count;
  wanted.sequences = 4;
  model loaded = load(file, wanted);
  std::vector<sequence> texts;
  texts.push_back(loaded.start());
  texts.push_back(loaded.start(scales[1]));
  texts.push_back(loaded.start(scales[2]).fork());

  const std::vector<token> tokens = random_tokens(wanted.context, shape.vocabulary);
  std::vector<observed> seen(3);
  for (const int count : counts) {
    const std::span next = std::span(tokens).subspan(texts[0].size(), count);
    const input all[] = {{&texts[0], next}, {&texts[1], next}, {&texts[2], next}};
    loaded.feed(all, [&](int text, int index, std::span<const float> got) {
      seen[text][index].assign(got.begin(), got.end());
    });
  }
  texts[2].truncate(0);
  seen[2].merge(feed_in_chunks(texts[2], std::span(tokens).first(12), {7, 1, 1, 1}));
  for (int text = 0; text < 3; ++text)
    CHECK(worst_nmse(seen[text], logits_when_merged(file, scales[text], tokens)) <= limit);
  CHECK(nmse(seen[0].at(wanted.context - 1), seen[1].at(wanted.context - 1)) > 0.01);
}

inline void requests_reuse_only_caches_of_their_scales(options wanted) {
  const checkpoint file = llama_with_adapters({});
  wanted.context = 128;
  wanted.sequences = 2;
  model loaded = load(file, wanted);
  const std::vector<token> prompt = random_tokens(70, 101);
  const auto answer = [&](model& from, std::vector<float> scales) {
    return token_generator(from, {.max_tokens = 6, .adapter_scales = std::move(scales)}).complete(prompt);
  };
  const generation usual = answer(loaded, {});
  const generation other = answer(loaded, {0, 2});
  model plain = load(merged(file, {0, 2}), {.device = device::cpu, .context = 128});
  CHECK(other.cached_tokens == 0);
  CHECK(other.tokens == answer(plain, {}).tokens);
  CHECK(other.tokens != usual.tokens);
  const generation again = answer(loaded, {1, 0});
  CHECK(again.cached_tokens == 69);
  CHECK(again.tokens == usual.tokens);
}

}  // namespace tgraph::testing
