#include "tokenizer_json.hpp"

#include "io/json.hpp"

#include <tgraph/error.hpp>
#include <tgraph/io/checks.hpp>

#include <cstddef>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

using nlohmann::json;

const std::string& text_of(const json& value) { return value.get_ref<const std::string&>(); }

[[noreturn]] void reject_layout(const std::string& path, const json::exception& cause) {
  const std::string_view message = cause.what();
  fail(path, ": this is not laid out as a tokenizer: ", message.substr(message.find("] ") + 2));
}

/// The steps of a stage, which is null, one step, or a "Sequence" that lists more under `key`.
void flatten(const json& stage, const char* key, std::vector<const json*>& steps) {
  if (stage.is_null()) return;
  if (json_text(stage.at("type")) != "Sequence") return steps.push_back(&stage);
  for (const json& step : stage.at(key)) flatten(step, key, steps);
}

class pipeline_reader {
 public:
  explicit pipeline_reader(const std::string& path) : path_(path) {}

  tokenizer_data read(const json& document) && {
    const json& model = document.at("model");
    // Files from before the field existed are BPE if they have merges.
    if (const json& type = json_member(model, "type");
        json_text(type) != "BPE" && !(type.is_null() && model.contains("merges")))
      unsupported("the tokenizer model ", type);
    for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"})
      if (const json& value = json_member(model, key);
          value.is_string() ? !json_text(value).empty() : !value.is_null() && value != 0)
        unsupported("the BPE setting ", key);

    read_stage(json_member(document, "normalizer"), "normalizers", &pipeline_reader::read_normalizer);
    read_stage(json_member(document, "pre_tokenizer"), "pretokenizers", &pipeline_reader::read_pre_tokenizer);
    if (letters_ == alphabet::characters && json_member(model, "byte_fallback") != true)
      unsupported("BPE with neither ByteLevel nor ", "byte_fallback");
    read_vocabulary(model.at("vocab"), json_member(document, "added_tokens"));
    read_stage(json_member(document, "post_processor"), "processors", &pipeline_reader::read_post_processor);
    return std::move(data_);
  }

 private:
  using when = prepend_text::when;

  [[noreturn]] void unsupported(const char* what, const json& value) const {
    fail(path_, ": ", what, json_excerpt(value),
         " is not supported. Tokenize the text elsewhere and feed the model token ids.");
  }

  void read_stage(const json& stage, const char* key, void (pipeline_reader::*read_step)(const json&)) {
    std::vector<const json*> steps;
    flatten(stage, key, steps);
    require(steps.size() <= 16, path_, ": there are ", steps.size(), " ", key, "; the limit is 16");
    for (const json* step : steps) (this->*read_step)(*step);
  }

  /// Each is limited to a character's size, so that a few steps cannot blow up the text.
  std::string short_text(const json& value) const {
    const std::string& text = text_of(value);
    if (text.empty() || first_character(text).size != text.size()) unsupported("a replacement or prefix of ", value);
    return text;
  }

  void read_normalizer(const json& step) {
    const json& type = step.at("type");
    if (json_text(type) == "NFC") {
      data_.normalizers.emplace_back(compose_characters{});
    } else if (json_text(type) == "Prepend") {
      data_.normalizers.emplace_back(prepend_text{short_text(step.at("prepend")), when::always, when::always});
      data_.opens_with_space = json_text(step.at("prepend")) == space_mark;
    } else if (json_text(type) == "Replace" && step.at("pattern").contains("String")) {
      data_.normalizers.emplace_back(
          replace_text{short_text(step.at("pattern").at("String")), short_text(step.at("content"))});
    } else {
      unsupported("the normalizer ", json_text(type) == "Replace" ? step : type);
    }
  }

  void read_pre_tokenizer(const json& step) {
    const json& type = step.at("type");
    if (letters_ == alphabet::bytes) unsupported("after ByteLevel, the pre-tokenizer ", type);
    if (json_text(type) == "ByteLevel") {
      letters_ = alphabet::bytes;
      if (step.value("add_prefix_space", true)) edit_words(step, prepend_text{" ", when::if_absent, when::if_absent});
      if (step.value("use_regex", true)) add_splitter(gpt2_pattern, splitter::matches::isolated);
    } else if (json_text(type) == "Metaspace") {
      read_metaspace(step);
    } else if (json_text(type) == "Digits") {
      add_splitter(step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)", splitter::matches::isolated);
    } else if (json_text(type) == "Split") {
      const json& pattern = step.at("pattern");
      add_splitter(
          pattern.contains("Regex") ? text_of(pattern.at("Regex")) : splitter::literal(text_of(pattern.at("String"))),
          treatment_of(step));
    } else {
      unsupported("the pre-tokenizer ", type);
    }
  }

  void read_metaspace(const json& step) {
    const std::string mark(space_mark);
    const std::string scheme = step.value("add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
    if (json_text(step.at("replacement")) != mark || (scheme != "always" && scheme != "first" && scheme != "never"))
      unsupported("the pre-tokenizer ", step);
    edit_words(step, replace_text{" ", mark});
    if (scheme != "never") {
      edit_words(step, prepend_text{mark, when::if_absent, scheme == "always" ? when::if_absent : when::never});
      data_.opens_with_space = true;
    }
    if (step.value("split", true)) add_splitter(mark, splitter::matches::join_next);
  }

  splitter::matches treatment_of(const json& step) const {
    const json& behavior = step.at("behavior");
    const bool is_inverted = step.value("invert", false);
    if (json_text(behavior) == "Isolated") return splitter::matches::isolated;
    if (json_text(behavior) == "Removed") return is_inverted ? splitter::matches::only : splitter::matches::removed;
    if (json_text(behavior) == "MergedWithPrevious" && !is_inverted) return splitter::matches::join_previous;
    if (json_text(behavior) == "MergedWithNext" && !is_inverted) return splitter::matches::join_next;
    unsupported(is_inverted ? "the inverted Split behavior " : "the Split behavior ", behavior);
  }

  void add_splitter(std::string_view pattern, splitter::matches treatment) {
    data_.splitters.emplace_back(pattern, treatment, path_);
  }

  void edit_words(const json& step, rewrite edit) {
    if (!data_.splitters.empty()) unsupported("after a split, the pre-tokenizer ", step);
    data_.word_rewrites.push_back(std::move(edit));
  }

  void read_vocabulary(const json& spellings, const json& added) {
    using kind = vocabulary_entry::kind;
    require(spellings.is_object() && !spellings.empty(), path_, ": \"vocab\" should map tokens to ids");
    std::vector<vocabulary_entry> entries;
    const auto at = [&](const json& id) -> vocabulary_entry& {
      if (!id.is_number_unsigned() || id >= max_vocabulary)
        fail(path_, ": the token id ", json_excerpt(id), " should be a whole number below ", max_vocabulary);
      if (id >= entries.size()) entries.resize(id.get<std::size_t>() + 1);
      return entries[id.get<std::size_t>()];
    };
    for (const auto& [spelling, id] : spellings.items()) at(id) = {spelling, kind::merged};
    for (const json& each : added) {
      if (each.value("single_word", false)) unsupported("\"single_word\" on the added token ", each.at("content"));
      at(each.at("id")) = {text_of(each.at("content")), each.value("special", false) ? kind::special : kind::added,
                           each.value("normalized", false), each.value("lstrip", false), each.value("rstrip", false)};
    }
    data_.tokens = {std::move(entries), letters_};
  }

  void read_post_processor(const json& step) {
    if (json_text(step.at("type")) == "ByteLevel") return;  // It only adjusts offsets.
    if (json_text(step.at("type")) != "TemplateProcessing") unsupported("the post-processor ", step.at("type"));
    const json& first = step.at("single").at(0);
    if (!first.contains("SpecialToken")) return;
    const json& ids = step.at("special_tokens").at(text_of(first.at("SpecialToken").at("id"))).at("ids");
    if (ids.size() != 1 || !step.at("single").at(1).contains("Sequence"))
      unsupported("more than one start token, as in ", step.at("single"));
    require(ids.at(0).is_number_unsigned() && ids.at(0) < data_.tokens.size(), path_, ": the start token ",
            json_excerpt(ids.at(0)), " is not in the vocabulary");
    data_.start = ids.at(0).get<token>();
    data_.adds_start = true;
  }

  const std::string& path_;
  tokenizer_data data_;
  alphabet letters_ = alphabet::characters;
};

}  // namespace

tokenizer_json::tokenizer_json(std::string path) : path_(std::move(path)), document_(read_json_object(path_)) {}

tokenizer_data tokenizer_json::read_pipeline() const try {
  return pipeline_reader(path_).read(*document_);
} catch (const json::exception& cause) {
  reject_layout(path_, cause);
}

void tokenizer_json::read_merges(tokenizer_data& data) const try {
  const json& model = document_->at("model");
  merge_rules& rules = data.merges;
  rules.prefers_whole_words = json_member(model, "ignore_merges") == true;
  rules.fuses_unknown = json_member(model, "fuse_unk") == true;
  if (const json& unknown = json_member(model, "unk_token"); !unknown.is_null())
    rules.unknown = data.tokens.find(text_of(unknown));

  rules.pairs.reserve(model.at("merges").size());
  for (const json& pair : model.at("merges")) {
    if (pair.is_string()) {
      rules.add_pair(data.tokens, text_of(pair), path_);
    } else {
      rules.add_pair(data.tokens, text_of(pair.at(0)), text_of(pair.at(1)), path_);
    }
  }
} catch (const json::exception& cause) {
  reject_layout(path_, cause);
}

}  // namespace tgraph::detail
