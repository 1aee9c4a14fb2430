#include "tokenizer_json.hpp"

#include "json_steps.hpp"

#include <tgraph/base/error.hpp>

#include <cstddef>
#include <utility>

namespace tgraph::detail {
namespace {

using nlohmann::json;

const std::string& text_of(const json& value) { return value.get_ref<const std::string&>(); }

[[noreturn]] void reject_layout(const std::string& path, const json::exception& cause) {
  const std::string_view message = cause.what();
  fail(path, ": this is not laid out as a tokenizer: ", message.substr(message.find("] ") + 2));
}

}  // namespace

tokenizer_json::tokenizer_json(std::string path) : path_(std::move(path)), document_(read_json_object(path_)) {}

tokenizer_data tokenizer_json::read_pipeline(const listed_tokens& others) const try {
  tokenizer_data data;
  data.source = path_;
  read_normalizer(json_member(*document_, "normalizer"), data);
  const alphabet spelled_in = letters(read_pre_tokenizer(json_member(*document_, "pre_tokenizer"), data));
  data.opens_with_space |= spelled_in == alphabet::word_pieces;

  std::vector<vocabulary_entry> entries = read_entries();
  others.add_to(entries);
  require(entries.size() <= max_vocabulary, path_, ": there are ", entries.size(), " tokens; the limit is ",
          max_vocabulary);
  data.tokens = {std::move(entries), spelled_in};
  read_post_processor(json_member(*document_, "post_processor"), data);
  return data;
} catch (const json::exception& cause) {
  reject_layout(path_, cause);
}

void tokenizer_json::read_model(tokenizer_data& data) const try {
  switch (type()) {
    case model_type::bpe: data.model = read_merges(data.tokens); break;
    case model_type::word_piece: data.model = read_word_pieces(data.tokens); break;
    case model_type::unigram: data.model = read_unigram(data.tokens); break;
  }
} catch (const json::exception& cause) {
  reject_layout(path_, cause);
}

tokenizer_json::model_type tokenizer_json::type() const {
  const json& type = json_member(model(), "type");
  // Files from before that field existed are told by one that only their kind has.
  const auto is = [&](std::string_view name, const char* field) {
    return type.is_null() ? model().contains(field) : json_text(type) == name;
  };
  if (is("BPE", "merges")) return model_type::bpe;
  if (is("WordPiece", "max_input_chars_per_word")) return model_type::word_piece;
  if (is("Unigram", "unk_id")) return model_type::unigram;
  refuse_step(path_, "the tokenizer model ", type);
}

alphabet tokenizer_json::letters(bool is_byte_level) const {
  if (type() != model_type::bpe) {
    if (is_byte_level) refuse_step(path_, "ByteLevel before the tokenizer model ", json_member(model(), "type"));
    return type() == model_type::word_piece ? alphabet::word_pieces : alphabet::characters;
  }
  if (!is_byte_level && json_member(model(), "byte_fallback") != true)
    refuse_step(path_, "BPE with neither ByteLevel nor ", "byte_fallback");
  return is_byte_level ? alphabet::bytes : alphabet::characters;
}

std::vector<vocabulary_entry> tokenizer_json::read_entries() const {
  using kind = vocabulary_entry::kind;
  std::vector<vocabulary_entry> entries;
  const auto at = [&](const json& id) -> vocabulary_entry& {
    if (!id.is_number_unsigned() || id >= max_vocabulary)
      fail(path_, ": the token id ", json_excerpt(id), " should be a whole number below ", max_vocabulary);
    if (id >= entries.size()) entries.resize(id.get<std::size_t>() + 1);
    return entries[id.get<std::size_t>()];
  };

  const json& spellings = model().at("vocab");
  if (type() == model_type::unigram) {
    require(spellings.is_array() && !spellings.empty(), path_, ": \"vocab\" should list tokens with their scores");
    for (const json& scored : spellings) entries.push_back({text_of(scored.at(0)), kind::ordinary});
  } else {
    require(spellings.is_object() && !spellings.empty(), path_, ": \"vocab\" should map tokens to ids");
    for (const auto& [spelling, id] : spellings.items()) at(id) = {spelling, kind::ordinary};
  }
  for (const json& added : json_member(*document_, "added_tokens"))
    at(added.at("id")) = describe_added_token(added, false);
  return entries;
}

merge_rules tokenizer_json::read_merges(const vocabulary& tokens) const {
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"})
    if (const json& value = json_member(model(), key);
        value.is_string() ? !json_text(value).empty() : !value.is_null() && value != 0)
      refuse_step(path_, "the BPE setting ", key);

  merge_rules rules;
  rules.prefers_whole_words = json_member(model(), "ignore_merges") == true;
  rules.fuses_unknown = json_member(model(), "fuse_unk") == true;
  if (const json& unknown = json_member(model(), "unk_token"); !unknown.is_null())
    rules.unknown = tokens.find(text_of(unknown));

  rules.pairs.reserve(model().at("merges").size());
  for (const json& pair : model().at("merges")) {
    if (pair.is_string()) {
      rules.add_pair(tokens, text_of(pair), path_);
    } else {
      rules.add_pair(tokens, text_of(pair.at(0)), text_of(pair.at(1)), path_);
    }
  }
  return rules;
}

word_piece_model tokenizer_json::read_word_pieces(const vocabulary& tokens) const {
  if (const json& mark = model().at("continuing_subword_prefix"); text_of(mark) != suffix_mark)
    refuse_step(path_, "the continuing_subword_prefix ", mark);
  const json& longest_word = model().at("max_input_chars_per_word");
  if (!longest_word.is_number_unsigned()) refuse_step(path_, "the max_input_chars_per_word ", longest_word);
  return {tokens, tokens.find(text_of(model().at("unk_token"))), longest_word.get<std::size_t>(), path_};
}

unigram_model tokenizer_json::read_unigram(const vocabulary& tokens) const {
  std::vector<double> scores;
  for (const json& scored : model().at("vocab")) scores.push_back(scored.at(1).get<double>());
  const json& unknown = json_member(model(), "unk_id");
  return {tokens, scores, unknown.is_number_unsigned() && unknown < tokens.size() ? unknown.get<token>() : no_token,
          json_member(model(), "byte_fallback") == true, path_};
}

}  // namespace tgraph::detail
