// Shows that the GPU gives the CPU's logits for the steps that `tgraph bench` times:  agreement MODEL [DEPTH]
// With DEPTH, the first sequence has so many tokens beforehand.
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "support/logits.hpp"
#include "support/random.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

struct phase {
  const char* name;
  int sequences;
  int tokens;  ///< Of the first sequence. The others have one.
  int steps;
};

constexpr phase phases[] = {{"1 token", 1, 1, 5},        {"4 sequences", 4, 1, 3},   {"16 sequences", 16, 1, 2},
                            {"32 tokens", 1, 32, 2},     {"100 tokens", 1, 100, 1},  {"prompt", 1, 512, 2},
                            {"1 token deep", 1, 1, 5},   {"4 tokens deep", 1, 4, 3}, {"17 sequences", 17, 1, 2},
                            {"64 sequences", 64, 1, 1},  {"mixed", 40, 150, 1},      {"128 sequences", 128, 1, 1},
                            {"140 sequences", 140, 1, 1}};

/// The logits of each phase.
std::vector<rows> run(const checkpoint& file, device where, lowering how, int depth) {
  model loaded = load(file, {.device = where,
                             .lowering = how,
                             .context = 1400 + depth,
                             .sequences = 140,
                             .snapshots = 4,
                             .prefill_type = prefill_type::floating_point});
  std::vector<sequence> texts;
  texts.push_back(loaded.start());
  if (depth > 0) texts[0].feed(random_tokens(depth, loaded.info().vocabulary));
  std::vector<rows> seen;
  for (const phase& each : phases) {
    rows& logits = seen.emplace_back();
    while (std::ssize(texts) < each.sequences) texts.push_back(loaded.start());
    for (int step = 0; step < each.steps; ++step) {
      const auto ids = random_tokens(each.sequences + each.tokens, loaded.info().vocabulary, texts[0].size());
      std::vector<input> inputs{{texts.data(), std::span(ids).last(each.tokens), std::min(each.tokens, 4)}};
      for (int i = 1; i < each.sequences; ++i) inputs.push_back({&texts[i], std::span(ids).subspan(i, 1)});
      loaded.feed(inputs, [&](int /*input*/, int /*index*/, std::span<const float> got) {
        logits.emplace_back(got.begin(), got.end());
      });
    }
  }
  return seen;
}

}  // namespace

int main(int count, char** arguments) try {
  require(count == 2 || count == 3, "usage: agreement MODEL [DEPTH]");
  const int depth = count == 3 ? std::stoi(arguments[2]) : 0;
  const checkpoint file = open_checkpoint(arguments[1]);
  const std::vector<rows> expected = run(file, device::cpu, lowering::automatic, depth);
  for (const lowering how : {lowering::automatic, lowering::kernels}) {
    const std::vector<rows> seen = run(file, device::cuda, how, depth);
    std::printf("%s, median and worst NMSE", how == lowering::kernels ? "kernels" : "automatic");
    for (std::size_t i = 0; i < seen.size(); ++i) {
      std::vector<double> errors;
      std::ranges::transform(seen[i], expected[i], std::back_inserter(errors), nmse);
      std::ranges::sort(errors);
      std::printf("; %s %.0e %.0e", phases[i].name, errors[errors.size() / 2], errors.back());
    }
    std::printf("\n");
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
