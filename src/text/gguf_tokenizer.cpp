#include "tokenizer_data.hpp"

#include <tgraph/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/io/checks.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

namespace tgraph::detail {
namespace {

constexpr std::string_view use_the_folder = "Open the model's Hugging Face folder instead.";

constexpr std::string_view llama3_pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                            R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                           R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen35_pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                            R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// GGUF stores only the name of a pre-tokenizer. This is what the names stand for.
struct pre_tokenizer {
  std::array<std::string_view, 6> names;
  std::string_view pattern;
  bool splits_digits = false;
  bool composes = false;
  bool prefers_whole_words = false;
  bool adds_start = false;
};

constexpr std::array<pre_tokenizer, 8> pre_tokenizers{{
    {.names = {"gpt-2", "phi-2"}, .pattern = gpt2_pattern},
    {.names = {"smollm", "starcoder", "refact"}, .pattern = gpt2_pattern, .splits_digits = true},
    {.names = {"llama-bpe", "llama3", "llama-v3"},
     .pattern = llama3_pattern,
     .prefers_whole_words = true,
     .adds_start = true},
    {.names = {"dbrx", "smaug-bpe"}, .pattern = llama3_pattern},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .pattern = qwen2_pattern, .composes = true},
    {.names = {"qwen35"}, .pattern = qwen35_pattern, .composes = true},
    {.names = {"tekken"}, .pattern = tekken_pattern, .prefers_whole_words = true, .adds_start = true},
    {.names = {"gpt-4o", "llama4"}, .pattern = gpt4o_pattern},
}};

const pre_tokenizer& find_pre_tokenizer(const checkpoint& file) {
  const std::string_view wanted = file.text("tokenizer.ggml.pre", "");
  require(!wanted.empty() && wanted != "default", file.source,
          ": the file does not name its pre-tokenizer (\"tokenizer.ggml.pre\"), so its text cannot be split as in "
          "training. Convert the model again with a current converter, or open its Hugging Face folder.");
  std::string known;
  for (const pre_tokenizer& each : pre_tokenizers) {
    for (const std::string_view name : each.names) {
      if (name == wanted) return each;
      if (!name.empty()) known.append(known.empty() ? "" : ", ").append(name);
    }
  }
  fail(file.source, ": the pre-tokenizer ", in_quotes(wanted), " is unknown; the known ones are ", known, ". ",
       use_the_folder);
}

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

vocabulary read_vocabulary(const checkpoint& file, alphabet letters) {
  using kind = vocabulary_entry::kind;
  // By GGUF's token types: undefined, normal, unknown, control, user-defined, unused and byte.
  constexpr std::array kinds{kind::merged, kind::merged, kind::special, kind::special,
                             kind::added,  kind::unused, kind::merged};
  const auto spellings = strings(file, "tokenizer.ggml.tokens");
  require(!spellings.empty() && spellings.size() <= max_vocabulary, file.source, ": the tokenizer has ",
          spellings.size(), " tokens; it may have 1 to ", max_vocabulary);
  const auto types = per_token(file, "tokenizer.ggml.token_type", spellings.size());
  // GGUF has no place for this property of Phi-3's markers.
  const bool markers_take_space = letters == alphabet::characters && file.text("general.architecture", "") == "phi3";

  std::vector<vocabulary_entry> entries(spellings.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    const double type = types.empty() ? 1 : types[id];
    require(type >= 0 && type < kinds.size(), file.source, ": token ", id, " has the unknown type ", type);
    vocabulary_entry& entry = entries[id] = {spellings[id], kinds[static_cast<std::size_t>(type)]};
    entry.is_normalized = letters == alphabet::characters && entry.type == kind::added;
    if (entry.is_normalized) entry.spelling = replace_all(entry.spelling, " ", space_mark);
    entry.takes_space_after =
        markers_take_space && entry.spelling.starts_with("<|") && entry.spelling != "<|endoftext|>";
  }
  return {std::move(entries), letters};
}

void read_ends(const checkpoint& file, tokenizer_data& data, bool adds_start) {
  data.start = token_setting(file, "tokenizer.ggml.bos_token_id", data.tokens, "<s>");
  data.adds_start = data.start != no_token && file.number("tokenizer.ggml.add_bos_token", adds_start) != 0;
  data.add_stop(token_setting(file, "tokenizer.ggml.eos_token_id", data.tokens, "</s>"));
  data.add_stop(token_setting(file, "tokenizer.ggml.eot_token_id", data.tokens));
  data.add_stop(token_setting(file, "tokenizer.ggml.eom_token_id", data.tokens));
  data.protect_markup();

  // Conversion keeps only one of a model's stop tokens.
  for (const char* spelling :
       {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<end_of_turn>"})
    if (const token id = data.tokens.find(spelling); data.tokens.is_special(id)) data.add_stop(id);
}

void read_byte_level(const checkpoint& file, tokenizer_data& data) {
  const pre_tokenizer& pre = find_pre_tokenizer(file);
  data.tokens = read_vocabulary(file, alphabet::bytes);
  read_ends(file, data, pre.adds_start);
  if (pre.composes) data.normalizers.emplace_back(compose_characters{});
  if (pre.splits_digits) data.splitters.emplace_back(R"(\p{N})", splitter::matches::isolated, file.source);
  data.splitters.emplace_back(pre.pattern, splitter::matches::isolated, file.source);

  const auto pairs = strings(file, "tokenizer.ggml.merges");
  data.merges.prefers_whole_words = pre.prefers_whole_words;
  data.merges.pairs.reserve(pairs.size());
  for (const std::string& pair : pairs) data.merges.add_pair(data.tokens, pair, file.source);
}

void read_sentencepiece(const checkpoint& file, tokenizer_data& data) {
  require(file.number("tokenizer.ggml.remove_extra_whitespaces", 0) == 0, file.source,
          ": the tokenizer removes extra white space, which is not supported");
  data.tokens = read_vocabulary(file, alphabet::characters);
  read_ends(file, data, true);
  data.normalizers.emplace_back(replace_text{" ", std::string(space_mark)});
  data.opens_with_space = file.number("tokenizer.ggml.add_space_prefix", 1) != 0;
  // After a special token, some chat templates write the space and others leave it to the tokenizer.
  if (data.opens_with_space)
    data.normalizers.emplace_back(
        prepend_text{std::string(space_mark), prepend_text::when::always, prepend_text::when::if_absent});

  const auto scores = per_token(file, "tokenizer.ggml.scores", data.tokens.size());
  require(!scores.empty() && std::ranges::none_of(scores, [](double score) { return std::isnan(score); }), file.source,
          ": the setting \"tokenizer.ggml.scores\" is missing or holds NaN");
  data.merges.scores.assign(scores.begin(), scores.end());
  data.merges.unknown = token_setting(file, "tokenizer.ggml.unknown_token_id", data.tokens, "<unk>");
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
    read_byte_level(file, data);
  } else if (model == "llama") {
    read_sentencepiece(file, data);
  } else {
    fail(file.source, ": the tokenizer model ", in_quotes(model),
         " is not supported; \"gpt2\" (byte-level BPE) and \"llama\" (SentencePiece) are. Tokenize the text "
         "elsewhere and feed the model token ids.");
  }
  data.index_added_tokens();
  return data;
}

}  // namespace tgraph::detail
