#include "support/cases/drafters.hpp"

#include <tgraph/models/drafters/drafting.hpp>

#include "cpu_options.hpp"
#include "support/cases/splits.hpp"
#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("each drafter leaves greedy text as it is") { each_drafter_leaves_greedy_text(on_cpu, 0); }
TEST_CASE("each drafter of a split model leaves greedy text as it is") {
  each_drafter_leaves_greedy_text(split_into(on_cpu, {2, 1}), 1e-4F);
}
TEST_CASE("drafters of blocks follow their trunks through new turns and edits") {
  block_drafters_follow_their_trunks(on_cpu);
}
TEST_CASE("drafters of blocks follow split trunks") {
  block_drafters_follow_their_trunks(split_into(on_cpu, {1, 1}, GENERATE(split_mode::tensor, split_mode::layer)));
}
TEST_CASE("a model agrees with its own drafts") { a_model_agrees_with_its_own_drafts(on_cpu); }

TEST_CASE("a generator leaves a Markov head's sequences to the next") {
  model loaded = block_pairs().back().load_with(on_cpu);
  const auto answer = [&] {
    token_engine engine(loaded);
    engine.submit({random_tokens(9, 101), {.max_tokens = 30, .adapts_drafts = false}});
    for (int step = 0; step < 3 && engine.wait(); ++step) engine.poll();
  };
  answer();
  CHECK(loaded.drafter()->drafter()->start().size() == 0);
}

TEST_CASE("a drafter of blocks stays out of the persistent kernel, which would run its block on the context") {
  for (const drafting_pair& pair : block_pairs()) {
    INFO(pair.name);
    const options wanted{
        .lowering = lowering::persistent, .context = 256, .target = "sm_90", .draft_model = &*pair.drafter};
    CHECK(describe(pair.trunk, wanted).model.lowering == "persistent");
    const detail::drafting parts(pair.trunk, wanted);
    CHECK(describe(*parts.file, parts.of_drafter).model.lowering == "kernels");
  }
}

TEST_CASE("drafters that cannot work are refused by name") {
  const auto beside_llama = [](const checkpoint& drafter) {
    drafting_pair{"", synthetic_llama().file, drafter}.load_with(on_cpu);
  };
  for (const auto& [tensor, name] : {std::pair{"markov_w1.weight", "DSpark"},
                                     {"selector_hidden.weight", "DFlash2"},
                                     {"d2t", "reduced vocabulary"}}) {
    checkpoint variant = families::dflash(6);
    variant.add_floats(tensor, std::vector<float>(32));
    check_error([&] { beside_llama(variant); }, {name, "not supported"});
  }
  checkpoint other = families::dflash(6);
  other.metadata.at("dflash.target_layers").numbers = {1, 7};
  check_error([&] { beside_llama(other); }, {"layer 6", "another model"});
  check_error([&] { beside_llama(synthetic_llama({.vocabulary = 900}).file); }, {"vocabulary of 900"});
  check_error([&] { load(families::dflash(6), on_cpu); }, {"--draft-model"});
  check_error([&] { load(synthetic_llama().file, {.draft = draft::model}); }, {"draft_model"});
}
