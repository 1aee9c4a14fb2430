#include "support/cases/adapters.hpp"

#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double adapter_limit = 1e-5;

}  // namespace

TEST_CASE("adapters match merged weights, whole and split") {
  options wanted =
      GENERATE(options{}, options{.split = {3, 1, 2}}, options{.split = {1, 1}, .split_mode = split_mode::layer});
  wanted.device = device::cpu;
  sequences_have_their_own_scales({.has_biases = true}, wanted, {1, 2, 20, 1}, adapter_limit);
}

TEST_CASE("requests with adapters reuse only caches of their own scales") {
  requests_reuse_only_caches_of_their_scales({.device = device::cpu, .draft = GENERATE(draft::none, draft::lookup)});
}

TEST_CASE("a sequence that is restored with other scales of its adapters is computed again") {
  const checkpoint file = llama_with_adapters({});
  model loaded = load(file, {.device = device::cpu, .context = 32, .sequences = 2});
  const std::vector<token> tokens = random_tokens(20, 101);
  sequence first = loaded.start(scale_pair{0, 2});
  first.feed(std::span(tokens).first(19));
  const scale_pair scales = GENERATE(scale_pair{0, 2}, scale_pair{1, 0});
  sequence second = loaded.restore(first.save(), scales);
  CHECK(worst_nmse(feed_in_chunks(second, std::span(tokens).last(1), {1}), logits_when_merged(file, scales, tokens)) <=
        adapter_limit);
  check_error([&] { load(synthetic_llama().file, {.device = device::cpu}).restore(first.save()); }, {"another model"});
}

TEST_CASE("adapters and scales that do not fit are refused") {
  checkpoint file = llama_with_adapters({});
  model loaded = load(file, {.device = device::cpu});
  check_error([&] { loaded.start(std::vector{1.0F}); }, {"1 adapters", "has 2"});
  check_error([&] { token_generator(loaded, {.adapter_scales = {1, NAN}}); }, {"scale"});

  const auto copied_to = [&](const std::string& name) {
    checkpoint changed = file;
    for (const std::string ending : detail::lora_endings)
      changed.tensors[name + ending] = file.tensors.at("output.weight" + ending);
    return changed;
  };
  check_error([&] { describe(copied_to("blk.1.attn_q.weight")); }, {"blk.1.attn_q.weight", "another model"});
  check_error([&] { describe(copied_to("token_embd.weight")); }, {"token_embd.weight", "plain matmuls"});
  file.set(detail::adapter_count_key, 1);
  check_error([&] { describe(file); }, {"do not agree"});
}
