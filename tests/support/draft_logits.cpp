// Prints the logits of a block's drafts, for the oracles:  draft_logits TARGET DRAFTER RANKS TOKEN...
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <cstdio>
#include <string>

#include "block_drafts.hpp"

using namespace tgraph;

int main(int count, char** arguments) try {
  require(count > 5, "usage: draft_logits TARGET DRAFTER RANKS TOKEN...");
  const checkpoint drafter = open_checkpoint(arguments[2]);
  options wanted{.context = 200, .draft_model = &drafter};
  if (const int ranks = std::stoi(arguments[3]); ranks > 1) wanted.split.assign(ranks, 1);
  model trunk = load(open_checkpoint(arguments[1]), wanted);
  std::vector<token> text;
  for (int i = 4; i < count; ++i) text.push_back(std::stoi(arguments[i]));
  for (const std::vector<float>& row : testing::block_drafts(trunk, text, trunk.info().vocabulary))
    for (const float logit : row) std::printf("%.9g\n", logit);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
