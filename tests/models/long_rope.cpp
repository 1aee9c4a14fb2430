#include <tgraph/models/stock.hpp>
#include <tgraph/runtime/token_generator.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <vector>

#include "support/reference.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Its factors are the same as a base 256 times as large for up to 16 tokens, and 65,536 times for more.
struct long_rope_model {
  synthetic made = synthetic_llama();
  std::vector<token> tokens = random_tokens(30, 101);
  rows with_short = with_base(5000.0 * 256);
  rows with_long = with_base(5000.0 * 65536);

  model open(options wanted = {}) const {
    synthetic own = made;
    own.set("rope.scaling.original_context_length", 16);
    own.add_floats("rope_factors_short.weight", 8, {1, 2, 4, 8, 16, 32, 64, 128});
    own.add_floats("rope_factors_long.weight", 8, {1, 4, 16, 64, 256, 1024, 4096, 16384});
    wanted.device = device::cpu;
    wanted.threads = 1;
    return load(own.file, wanted);
  }

  rows with_base(double base) const {
    synthetic own = made;
    own.set("rope.freq_base", base);
    return reference::llama(own.file, tokens);
  }

  /// Feeds the tokens up to `end`, and compares the logits after each.
  double error_up_to(sequence& text, int end, const rows& wanted) const {
    return worst_nmse(feed_showing_all(text, std::span(tokens).first(end).subspan(text.size())), wanted);
  }
};

}  // namespace

TEST_CASE_METHOD(long_rope_model, "rope's factors follow the length of the text, as it grows and shrinks") {
  const options wanted = GENERATE(options{}, options{.context = 30, .batch = 7}, options{.split = {1, 1}},
                                  options{.split = {1, 1}, .split_mode = split_mode::layer});
  REQUIRE(nmse(with_short[15], with_long[15]) > 1e-3);
  sequence text = open(wanted).start();
  CHECK(error_up_to(text, 10, with_short) <= 2e-5);
  CHECK(error_up_to(text, 16, with_short) <= 2e-5);
  CHECK(error_up_to(text, 17, with_long) <= 2e-5);
  CHECK(error_up_to(text, 30, with_long) <= 2e-5);
  text.truncate(12);
  CHECK(error_up_to(text, 15, with_short) <= 2e-5);
  text.truncate(0);
  CHECK(error_up_to(text, 30, with_long) <= 2e-5);
}

TEST_CASE_METHOD(long_rope_model, "short and long sequences share a step, and a fork keeps its factors") {
  model loaded = open({.sequences = 3});
  sequence texts[] = {loaded.start(), loaded.start()};
  const input both[] = {{&texts[0], std::span(tokens).first(12)}, {&texts[1], std::span(tokens).first(20)}};
  loaded.feed(both, [&](int which, int index, std::span<const float> logits) {
    CHECK(nmse({logits.begin(), logits.end()}, (which == 0 ? with_short : with_long)[index]) <= 2e-5);
  });
  CHECK(loaded.counts().steps == 1);
  sequence fork = texts[1].fork();
  CHECK(error_up_to(fork, 21, with_long) <= 2e-5);
}

TEST_CASE_METHOD(long_rope_model, "a sequence with embeddings takes the factors that its context may need") {
  const int context = GENERATE(16, 30);
  model loaded = open({.context = context});
  sequence text = loaded.start();
  CHECK(error_up_to(text, 4, with_short) <= 2e-5);
  const std::vector<float> embedding = decoded_row(made.file.tensors.at("token_embd.weight"), tokens[4]);
  loaded.feed({.target = &text, .embeddings = embedding});
  CHECK(error_up_to(text, 10, context == 16 ? with_short : with_long) <= 2e-5);
  CHECK(error_up_to(text, context, context == 16 ? with_short : with_long) <= 2e-5);
}

TEST_CASE_METHOD(long_rope_model, "drafts change no pick where the rope factors change") {
  model plain = open();
  model drafting = open({.draft = draft::lookup});
  int accepted = 0;
  for (int length = 5; length < 12; ++length) {
    // Only two tokens are ever picked, so the text repeats itself.
    std::vector<float> logits[2];
    for (const int which : {0, 1}) {
      const auto choose = [&](std::span<const candidate> kept) {
        logits[which].push_back(kept[0].logit);
        return static_cast<token>(logits[which].size() % 2);
      };
      token_generator generator(which == 0 ? plain : drafting,
                                {.sampling = {.choose = choose}, .max_tokens = 12, .adapts_drafts = false});
      accepted += generator.complete(std::span(tokens).first(length)).accepted_tokens;
    }
    CHECK(nmse({logits[1].begin(), logits[1].end()}, {logits[0].begin(), logits[0].end()}) <= 1e-6);
  }
  CHECK(accepted > 0);
}
