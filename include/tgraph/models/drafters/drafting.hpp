#pragma once

#include <tgraph/formats/settings.hpp>
#include <tgraph/plan/binding/binding.hpp>
#include <tgraph/runtime/model.hpp>

#include <algorithm>
#include <optional>
#include <string>

namespace tgraph::detail {

/// Which file makes a model's drafts, and with which options each of the two loads.
class drafting {
 public:
  std::optional<checkpoint> file;
  bool is_head = false;  ///< The file's prediction head is meant.
  options of_trunk;
  options of_drafter;
  std::optional<options> of_markov_head;  ///< Which a drafter of blocks may have.

  drafting(const checkpoint& trunk, const options& given) : of_trunk(given), of_drafter(given) {
    require(given.draft != draft::model || given.draft_model != nullptr,
            "draft::model needs the option \"draft_model\"");
    require(given.draft_model == nullptr || given.draft != draft::lookup,
            "drafts come from a model or from the text, but not from both");
    if (given.draft != draft::mtp && given.draft_model == nullptr) return;
    if (given.draft_model != nullptr) compare_vocabularies(trunk, *given.draft_model);
    file = without_tokenizer(given.draft_model != nullptr ? *given.draft_model : trunk);
    is_head = given.draft == draft::mtp || !has_first_layer(*file);
    of_trunk.draft = is_head ? draft::mtp : draft::model;
    const int block = settings(*file).has("target_layers") ? pair_blocks(trunk, *given.draft_model) : 0;

    constexpr int most_batch = 512;  // A drafter takes little of a prompt's time, so its work space can be small.
    const options settled = resolve(of_trunk, settings(trunk), most_batch);
    of_drafter.draft = draft::none;
    of_drafter.batch = greater(lesser(settled.batch, most_batch), block);
    of_drafter.context = settled.context + block;
    of_drafter.cache_tokens = given.cache_tokens == 0 ? 0 : given.cache_tokens + block;
    of_drafter.snapshots = is_head || block > 0 ? given.snapshots : settled.snapshots;
    of_drafter.hidden = is_head;
    of_drafter.tapped_layers = {};
    of_drafter.progress = {};
    if (given.lowering == lowering::persistent) of_drafter.lowering = lowering::automatic;  // Not all drafters suit it.
    of_drafter.gpu_layers = -1;
    of_drafter.host_expert_layers = 0;
    if (given.weights_from != nullptr) of_drafter.weights_from = given.weights_from->drafter();
    if (block > 0 && has_markov_head()) plan_markov_head(block);
    if (given.split_mode == split_mode::tensor && given.ranks.empty()) return;
    of_drafter.split = {};  // Communicators serve one model, and a few layers are too few to share out.
    of_drafter.ranks = {};
  }

 private:
  bool has_markov_head() const { return file->tensors.contains("markov_w1.weight"); }

  /// Its fed vectors are as long as the vocabulary, so its steps are short.
  void plan_markov_head(int block) {
    options& own = of_markov_head.emplace(of_drafter);
    own.context = block;
    own.batch = lesser(own.sequences, most_snapshots);
    own.cache_tokens = 0;
    own.split = {};
    own.ranks = {};
    if (own.weights_from != nullptr) own.weights_from = own.weights_from->drafter();
  }

  static bool has_first_layer(const checkpoint& own) {
    const auto next = own.tensors.lower_bound("blk.0.");
    return (next != own.tensors.end() && next->first.starts_with("blk.0.")) ||
           settings(own).number("nextn_predict_layers", 0) == 0;
  }

  /// Where both files list their tokens. Sizes of one family differ in a few that were added.
  static void compare_vocabularies(const checkpoint& trunk, const checkpoint& own) {
    const metadata_value* first = trunk.find_metadata("tokenizer.ggml.tokens");
    const metadata_value* second = own.find_metadata("tokenizer.ggml.tokens");
    if (first == nullptr || second == nullptr) return;
    const std::size_t count = lesser(first->strings.size(), second->strings.size());
    std::size_t different = 0;
    for (std::size_t id = 0; id < count; ++id) different += first->strings[id] != second->strings[id] ? 1 : 0;
    require(100 * different <= count, error_kind::bad_file, own.source, ": ", different,
            " of its tokens are not those of ", trunk.source, ", so it cannot draft for that");
  }

  /// A drafter of blocks reads some of the trunk's layers, and borrows its table and its output. Returns the block's
  /// size.
  int pair_blocks(const checkpoint& trunk, const checkpoint& original) {
    const settings known(*file);
    const int layers = settings(trunk).layers();
    require(of_trunk.tapped_layers.empty(), "a model whose taps go to a drafter cannot have others");
    for (const double next : known.numbers("target_layers")) {
      const int last = of_trunk.tapped_layers.empty() ? 0 : of_trunk.tapped_layers.back() + 1;
      require(next > last && next <= layers, error_kind::bad_file, file->source, ": it reads layer ", next - 1,
              ", but ", trunk.source, " has ", layers, " layers, to be read in order; it was made for another model");
      of_trunk.tapped_layers.push_back(static_cast<int>(next) - 1);
    }
    if (const metadata_value* mask = original.find_metadata("tokenizer.ggml.mask_token_id"))
      file->metadata[known.full_key("mask_token")] = *mask;
    if (settings(trunk).architecture().starts_with("gemma") && !known.has("embedding_scale"))
      file->set(known.full_key("embedding_scale"), sqrt(settings(trunk).number("embedding_length")));

    lend(trunk, "token_embd", "token_embd");
    lend(trunk, trunk.tensors.contains("output.weight") ? "output" : "token_embd", "output");
    file->storage.insert(file->storage.end(), trunk.storage.begin(), trunk.storage.end());
    const int block = known.count("block_size", 64);
    if (of_trunk.snapshots == 0)
      of_trunk.snapshots = std::clamp(block + (has_markov_head() ? 1 : 0), 2, most_snapshots);
    return block;
  }

  void lend(const checkpoint& trunk, const std::string& name, const std::string& as) {
    if (file->tensors.contains(as + ".weight")) return;
    for (const char* ending : {".weight", ".bias", ".scale"})
      if (const stored_tensor* found = trunk.find_tensor(name + ending)) file->tensors[as + ending] = *found;
  }
};

}  // namespace tgraph::detail
