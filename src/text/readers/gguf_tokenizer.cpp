#include "common_steps.hpp"
#include "gguf_pre_tokenizers.hpp"
#include "text/pipeline/unicode.hpp"
#include "text/tokenizer_data.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

namespace tgraph::detail {
namespace {

pre_tokenizer pre_tokenizer_named(std::string_view name, const checkpoint& file) {
  require(!name.empty() && name != "default", file.source,
          ": the file does not name its pre-tokenizer (\"tokenizer.ggml.pre\"), so its text cannot be split as in "
          "training. Convert the model again with a current converter, or open its Hugging Face folder.");
  if (auto found = find_pre_tokenizer(name)) return std::move(*found);
  fail(file.source, ": the pre-tokenizer ", in_quotes(name),
       " is not supported. Open the model's Hugging Face folder instead.");
}

bool flag_setting(const checkpoint& file, std::string_view key, bool usual) { return file.number(key, usual) != 0; }

std::span<const std::string> strings(const checkpoint& file, std::string_view key) {
  const metadata_value* value = file.find_metadata(key);
  require(value != nullptr && value->numbers.empty(), file.source, ": the setting \"", key,
          "\" is missing or is not a list of strings");
  return value->strings;
}

/// One number for each token, or none if the setting is absent.
std::span<const double> per_token(const checkpoint& file, std::string_view key, std::size_t count) {
  const metadata_value* value = file.find_metadata(key);
  if (value == nullptr) return {};
  require(value->numbers.size() == count, file.source, ": the setting \"", key, "\" has ", value->numbers.size(),
          " numbers for ", count, " tokens");
  return value->numbers;
}

/// Without the setting, it takes the special token that is spelled `usual`.
token token_setting(const checkpoint& file, std::string_view key, const vocabulary& tokens, const char* usual = "") {
  const double id = file.number(key, tokens.is_special(tokens.find(usual)) ? tokens.find(usual) : no_token);
  return id >= 0 && id < tokens.size() ? static_cast<token>(id) : no_token;
}

std::vector<vocabulary_entry> read_entries(const checkpoint& file) {
  using kind = vocabulary_entry::kind;
  // By GGUF's token types: undefined, normal, unknown, control, user-defined, unused and byte.
  constexpr std::array kinds{kind::ordinary, kind::ordinary, kind::special, kind::special,
                             kind::added,    kind::unused,   kind::ordinary};
  const auto spellings = strings(file, "tokenizer.ggml.tokens");
  require(!spellings.empty() && spellings.size() <= max_vocabulary, file.source, ": the tokenizer has ",
          spellings.size(), " tokens; it may have 1 to ", max_vocabulary);
  const auto types = per_token(file, "tokenizer.ggml.token_type", spellings.size());

  std::vector<vocabulary_entry> entries(spellings.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    const double type = types.empty() ? 1 : types[id];
    require(type >= 0 && type < kinds.size(), file.source, ": token ", id, " has the unknown type ", type);
    entries[id] = {spellings[id], kinds[static_cast<std::size_t>(type)]};
  }
  return entries;
}

std::span<const double> read_scores(const checkpoint& file, const vocabulary& tokens) {
  const auto scores = per_token(file, "tokenizer.ggml.scores", tokens.size());
  require(!scores.empty() && std::ranges::none_of(scores, [](double score) { return std::isnan(score); }), file.source,
          ": the setting \"tokenizer.ggml.scores\" is missing or holds NaN");
  return scores;
}

token read_unknown(const checkpoint& file, const vocabulary& tokens, const char* usual = "<unk>") {
  return token_setting(file, "tokenizer.ggml.unknown_token_id", tokens, usual);
}

/// Conversion keeps only one of a model's stop tokens.
void add_usual_stops(tokenizer_data& data) {
  const auto add = [&](const char* spelling) {
    if (const token id = data.tokens.find(spelling); data.tokens.is_special(id)) data.add_stop(id);
  };
  for (const char* spelling : {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>",
                               "<end_of_turn>", "<turn|>", "<eos>", "<|return|>", "<|call|>", "<｜end▁of▁sentence｜>"})
    add(spelling);
  // This ends Phi's turns, but only a part of an answer in formats with channels.
  if (data.tokens.find("<|return|>") == no_token && data.tokens.find("<|flush|>") == no_token) add("<|end|>");
}

/// What a kind of tokenizer does round a text where the file does not say.
struct usual_limits {
  bool adds_start = false;
  bool adds_stop = false;
  bool is_bert = false;
};

void read_ends(const checkpoint& file, tokenizer_data& data, const usual_limits& usual) {
  data.start = token_setting(file, "tokenizer.ggml.bos_token_id", data.tokens, "<s>");
  if (usual.is_bert && file.find_metadata("tokenizer.ggml.bos_token_id") == nullptr)
    data.start = token_setting(file, "tokenizer.ggml.cls_token_id", data.tokens, "[CLS]");
  data.adds_start = data.start != no_token && flag_setting(file, "tokenizer.ggml.add_bos_token", usual.adds_start);

  const token stop = token_setting(file, "tokenizer.ggml.eos_token_id", data.tokens, "</s>");
  const token separator = token_setting(file, "tokenizer.ggml.seperator_token_id", data.tokens, "[SEP]");  // Sic.
  if (usual.is_bert && separator != no_token) {
    data.ends.push_back(separator);
  } else if (stop != no_token && flag_setting(file, "tokenizer.ggml.add_eos_token", usual.adds_stop)) {
    data.ends.push_back(stop);
  }

  data.add_stop(stop);
  data.add_stop(token_setting(file, "tokenizer.ggml.eot_token_id", data.tokens));
  data.add_stop(token_setting(file, "tokenizer.ggml.eom_token_id", data.tokens));
  data.protect_markup();
  add_usual_stops(data);
}

/// BPE by a ranked list of pairs.
void read_ranked_pairs(const checkpoint& file, tokenizer_data& data, const pre_tokenizer& pre) {
  data.tokens = {read_entries(file), pre.letters};
  read_ends(file, data, {.adds_start = pre.adds_start});
  if (flag_setting(file, "tokenizer.ggml.normalizer.nfc", pre.composes))
    data.normalizers.emplace_back(edit_text{to_nfc});
  if (flag_setting(file, "tokenizer.ggml.normalizer.lowercase", false))
    data.normalizers.emplace_back(edit_text{to_lower_case});
  require(!flag_setting(file, "tokenizer.ggml.normalizer.strip_accents", false), file.source,
          ": a BPE tokenizer that strips accents is not supported. Open the model's Hugging Face folder instead.");
  for (const pre_tokenizer::split& split : pre.splits) add_splitter(data, split.expression, split.treatment);

  merge_rules rules;
  rules.prefers_whole_words = pre.prefers_whole_words;
  if (pre.letters == alphabet::characters) {
    add_metaspace(data, file.text("tokenizer.ggml.metaspace.prepend_scheme", "never"), /*splits=*/false);
    rules.unknown = read_unknown(file, data.tokens);
  }
  const auto pairs = strings(file, "tokenizer.ggml.merges");
  rules.pairs.reserve(pairs.size());
  for (const std::string& pair : pairs) rules.add_pair(data.tokens, pair, file.source);
  data.model = std::move(rules);
}

/// BPE by the scores of the tokens that result.
void read_sentencepiece(const checkpoint& file, tokenizer_data& data) {
  using when = prepend_text::when;
  require(!flag_setting(file, "tokenizer.ggml.remove_extra_whitespaces", false), file.source,
          ": the tokenizer removes extra white space, which is not supported");
  const bool markers_take_space = file.text("general.architecture", "") == "phi3";  // GGUF has no place for this.
  std::vector<vocabulary_entry> entries = read_entries(file);
  for (vocabulary_entry& entry : entries) {
    entry.is_normalized = entry.type == vocabulary_entry::kind::added;
    if (entry.is_normalized) entry.spelling = replace_all(entry.spelling, " ", space_mark);
    entry.takes_space_after =
        markers_take_space && entry.spelling.starts_with("<|") && entry.spelling != "<|endoftext|>";
  }
  data.tokens = {std::move(entries), alphabet::characters};
  read_ends(file, data, {.adds_start = true});

  data.normalizers.emplace_back(replace_text{" ", std::string(space_mark)});
  if (const std::string_view scheme = file.text("tokenizer.ggml.metaspace.prepend_scheme", ""); !scheme.empty()) {
    add_metaspace(data, scheme, /*splits=*/false);
  } else if (flag_setting(file, "tokenizer.ggml.add_space_prefix", true)) {
    // After a special token, some chat templates write the space and others leave it to the tokenizer.
    data.normalizers.emplace_back(prepend_text{std::string(space_mark), when::always, when::if_absent});
    data.opens_with_space = true;
  }

  merge_rules rules;
  const auto scores = read_scores(file, data.tokens);
  rules.scores.assign(scores.begin(), scores.end());
  rules.unknown = read_unknown(file, data.tokens);
  data.model = std::move(rules);
}

void read_word_pieces(const checkpoint& file, tokenizer_data& data) {
  std::vector<vocabulary_entry> entries = read_entries(file);
  for (vocabulary_entry& entry : entries) {  // GGUF marks the tokens that open a word, not those that continue one.
    entry.is_normalized = entry.type == vocabulary_entry::kind::added;
    if (entry.spelling.starts_with(space_mark) && entry.spelling != space_mark) {
      entry.spelling.erase(0, space_mark.size());
    } else if (entry.type == vocabulary_entry::kind::ordinary) {
      entry.spelling.insert(0, suffix_mark);
    }
  }
  data.tokens = {std::move(entries), alphabet::word_pieces};
  data.opens_with_space = true;
  read_ends(file, data, {.adds_start = true, .is_bert = true});

  const bool lowers_case = flag_setting(file, "tokenizer.ggml.normalizer.lowercase", true);
  add_bert_normalizer(data,
                      {.cleans = true,
                       .spaces_out_han = true,
                       .strips_accents = flag_setting(file, "tokenizer.ggml.normalizer.strip_accents", lowers_case),
                       .lowers_case = lowers_case});
  add_bert_pre_tokenizer(data);
  data.model = word_piece_model(data.tokens, read_unknown(file, data.tokens, "[UNK]"),
                                word_piece_model::usual_longest_word, file.source);
}

void read_character_map(const checkpoint& file, tokenizer_data& data) {
  constexpr std::string_view key = "tokenizer.ggml.precompiled_charsmap";
  const metadata_value* map = file.find_metadata(key);
  if (map == nullptr || (map->numbers.empty() && map->strings.empty())) return;
  std::string bytes;
  for (const double value : map->numbers) {
    require(value >= -128 && value < 256, file.source, ": the setting \"", key, "\" should be a list of bytes");
    bytes += static_cast<char>(static_cast<int>(value));
  }
  data.normalizers.emplace_back(character_map(bytes, file.source));
}

void read_unigram(const checkpoint& file, tokenizer_data& data) {
  data.tokens = {read_entries(file), alphabet::characters};
  read_ends(file, data, {.adds_stop = true});
  read_character_map(file, data);
  if (flag_setting(file, "tokenizer.ggml.remove_extra_whitespaces", false)) {
    data.normalizers.emplace_back(strip_text{.start = true, .end = true});
    add_replacement(data, R"(\s+)", " ");
  }
  const char* scheme = flag_setting(file, "tokenizer.ggml.add_space_prefix", false) ? "always" : "never";
  add_metaspace(data, file.text("tokenizer.ggml.metaspace.prepend_scheme", scheme), /*splits=*/true);
  data.model = unigram_model(data.tokens, read_scores(file, data.tokens), read_unknown(file, data.tokens),
                             /*falls_back_on_bytes=*/true, file.source);
}

}  // namespace

tokenizer_data read_gguf_tokenizer(const checkpoint& file) {
  const std::string_view model = file.text("tokenizer.ggml.model", "none");
  require(model != "none" && model != "no_vocab", file.source,
          ": the file holds no tokenizer. Feed the model token ids, or read the tokenizer from the model's Hugging "
          "Face folder.");
  tokenizer_data data;
  data.source = file.source;
  data.chat = read_chat_metadata(file);
  if (model == "gpt2") {
    read_ranked_pairs(file, data, pre_tokenizer_named(file.text("tokenizer.ggml.pre", ""), file));
  } else if (model == "gemma4") {
    read_ranked_pairs(file, data, pre_tokenizer_named(model, file));
  } else if (model == "llama") {
    read_sentencepiece(file, data);
  } else if (model == "bert") {
    read_word_pieces(file, data);
  } else if (model == "t5") {
    read_unigram(file, data);
  } else {
    fail(file.source, ": the tokenizer model ", in_quotes(model),
         R"( is not supported; "gpt2", "gemma4", "llama", "bert" and "t5" are. )"
         "Tokenize the text elsewhere and feed the model token ids.");
  }
  data.index_added_tokens();
  return data;
}

}  // namespace tgraph::detail
