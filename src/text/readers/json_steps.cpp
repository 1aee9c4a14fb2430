#include "json_steps.hpp"

#include "common_steps.hpp"
#include "text/pipeline/unicode.hpp"

#include <tgraph/base/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

using nlohmann::json;

const std::string& string_at(const json& object, const char* key) {
  return object.at(key).get_ref<const std::string&>();
}

void flatten(const json& stage, const char* key, std::vector<const json*>& steps) {
  if (stage.is_null()) return;
  if (string_at(stage, "type") != "Sequence") return steps.push_back(&stage);
  for (const json& step : stage.at(key)) flatten(step, key, steps);
}

/// `key` is where a "Sequence" lists its steps.
std::vector<const json*> steps_of(const json& stage, const char* key, std::string_view source) {
  std::vector<const json*> steps;
  flatten(stage, key, steps);
  require(steps.size() <= 16, source, ": there are ", steps.size(), " ", key, "; the limit is 16");
  return steps;
}

std::string expression_of(const json& step) {
  const json& given = step.at("pattern");
  return given.contains("Regex") ? string_at(given, "Regex") : pattern::literal(string_at(given, "String"));
}

/// Text that a step inserts is short, so that one step cannot blow up a text.
const std::string& insertion_of(const json& step, const char* key, std::string_view source) {
  if (string_at(step, key).size() > 16) refuse_step(source, "a replacement or prefix as long as ", step.at(key));
  return string_at(step, key);
}

std::string decode_base64(std::string_view text, std::string_view source) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = digits.find(digit);
    require(value != std::string_view::npos, source, ": the normalizer's precompiled_charsmap is not base64");
    bits = bits << 6 | static_cast<std::uint32_t>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

void read_replacement(const json& step, tokenizer_data& data) {
  const std::string& content = insertion_of(step, "content", data.source);
  if (const std::string_view plain = json_text(json_member(step.at("pattern"), "String")); !plain.empty()) {
    data.normalizers.emplace_back(replace_text{std::string(plain), content});
  } else {
    add_replacement(data, expression_of(step), content);
  }
}

void read_normalizer_step(const json& step, tokenizer_data& data) {
  using when = prepend_text::when;
  constexpr std::pair<std::string_view, edit_text> plain_edits[] = {
      {"NFC", {to_nfc}}, {"NFD", {to_nfd}}, {"NFKC", {to_nfkc}}, {"NFKD", {to_nfkd}}, {"Lowercase", {to_lower_case}}};
  const std::string& type = string_at(step, "type");
  for (const auto& [name, edit] : plain_edits)
    if (type == name) return data.normalizers.push_back(edit);

  if (type == "Prepend") {
    data.normalizers.emplace_back(prepend_text{insertion_of(step, "prepend", data.source), when::always, when::always});
    data.opens_with_space = string_at(step, "prepend") == space_mark;
  } else if (type == "Replace") {
    read_replacement(step, data);
  } else if (type == "Strip") {
    data.normalizers.emplace_back(strip_text{step.value("strip_left", true), step.value("strip_right", true)});
  } else if (type == "StripAccents") {
    add_replacement(data, R"(\p{M})", "");
  } else if (type == "Nmt") {
    add_replacement(data, R"([\x01-\x08\x0B\x0E-\x1F\x7F\x{8F}\x{9F}])", "");
    add_replacement(data, R"([\t\n\f\r\x{1680}\x{200B}-\x{200F}\x{2028}\x{2029}\x{2581}\x{FEFF}\x{FFFD}])", " ");
  } else if (type == "Precompiled") {
    const std::string bytes = decode_base64(string_at(step, "precompiled_charsmap"), data.source);
    data.normalizers.emplace_back(character_map(bytes, data.source));
  } else if (type == "BertNormalizer") {
    const bool lowers_case = step.value("lowercase", true);
    const json& strips_accents = json_member(step, "strip_accents");
    add_bert_normalizer(data, {.cleans = step.value("clean_text", true),
                               .spaces_out_han = step.value("handle_chinese_chars", true),
                               .strips_accents = strips_accents.is_null() ? lowers_case : strips_accents.get<bool>(),
                               .lowers_case = lowers_case});
  } else {
    refuse_step(data.source, "the normalizer ", step.at("type"));
  }
}

void read_split(const json& step, const std::string& expression, tokenizer_data& data) {
  using matches = splitter::matches;
  const std::string behavior = step.value("behavior", "Isolated");
  const bool is_inverted = step.value("invert", false);
  if (behavior == "Isolated") return add_splitter(data, expression);
  if (behavior == "Removed") return add_splitter(data, expression, is_inverted ? matches::only : matches::removed);
  if (behavior == "Contiguous") return add_splitter(data, "(?:" + expression + ")++");
  if (behavior == "MergedWithPrevious" && !is_inverted) return add_splitter(data, expression, matches::join_previous);
  if (behavior == "MergedWithNext" && !is_inverted) return add_splitter(data, expression, matches::join_next);
  refuse_step(data.source, is_inverted ? "the inverted Split behavior " : "the Split behavior ", step.at("behavior"));
}

void read_byte_level_step(const json& step, tokenizer_data& data) {
  using when = prepend_text::when;
  if (step.value("add_prefix_space", true))
    data.word_steps.emplace_back(prepend_text{" ", when::if_absent, when::if_absent});
  if (step.value("use_regex", true)) add_splitter(data, gpt2_pattern);
}

void read_word_step(const json& step, tokenizer_data& data) {
  const std::string& type = string_at(step, "type");
  if (type == "Split") {
    read_split(step, expression_of(step), data);
  } else if (type == "Punctuation") {
    read_split(step, std::string(punctuation_pattern), data);
  } else if (type == "Digits") {
    add_splitter(data, step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Whitespace") {
    add_splitter(data, R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)", splitter::matches::only);
  } else if (type == "WhitespaceSplit") {
    add_splitter(data, R"(\s+)", splitter::matches::removed);
  } else if (type == "BertPreTokenizer") {
    add_bert_pre_tokenizer(data);
  } else if (type == "Metaspace") {
    if (string_at(step, "replacement") != space_mark) refuse_step(data.source, "the pre-tokenizer ", step);
    add_metaspace(data, step.value("add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never",
                  step.value("split", true));
  } else {
    refuse_step(data.source, "the pre-tokenizer ", step.at("type"));
  }
}

token checked_id(const json& id, const tokenizer_data& data) {
  require(id.is_number_unsigned() && id < data.tokens.size(), data.source, ": the post-processor's token ",
          json_excerpt(id), " is not in the vocabulary");
  return id.get<token>();
}

void read_template(const json& step, tokenizer_data& data) {
  bool follows_text = false;
  for (const json& item : step.at("single")) {
    follows_text |= item.contains("Sequence");
    if (!item.contains("SpecialToken")) continue;
    for (const json& id : step.at("special_tokens").at(string_at(item.at("SpecialToken"), "id")).at("ids")) {
      if (follows_text) {
        data.ends.push_back(checked_id(id, data));
      } else {
        if (std::exchange(data.adds_start, true))
          refuse_step(data.source, "more than one start token, as in ", step.at("single"));
        data.start = checked_id(id, data);
      }
    }
  }
}

}  // namespace

void refuse_step(std::string_view source, const char* what, const json& value) {
  fail(source, ": ", what, json_excerpt(value),
       " is not supported. Tokenize the text elsewhere and feed the model token ids.");
}

void read_normalizer(const json& stage, tokenizer_data& data) {
  for (const json* step : steps_of(stage, "normalizers", data.source)) read_normalizer_step(*step, data);
}

bool read_pre_tokenizer(const json& stage, tokenizer_data& data) {
  // Steps after ByteLevel see the bytes in its alphabet, but the model takes them as they are.
  bool is_byte_level = false;
  bool is_spelled = false;
  for (const json* step : steps_of(stage, "pretokenizers", data.source)) {
    const std::string& type = string_at(*step, "type");
    if (is_byte_level && (type == "ByteLevel" || type == "Metaspace"))
      refuse_step(data.source, "after ByteLevel, the pre-tokenizer ", step->at("type"));
    if (is_byte_level && !std::exchange(is_spelled, true))
      data.word_steps.emplace_back(edit_text{vocabulary::spell_bytes});
    is_byte_level |= type == "ByteLevel";
    (type == "ByteLevel" ? read_byte_level_step : read_word_step)(*step, data);
  }
  if (is_spelled) data.word_steps.emplace_back(edit_text{vocabulary::read_bytes});
  return is_byte_level;
}

void read_post_processor(const json& stage, tokenizer_data& data) {
  for (const json* step : steps_of(stage, "processors", data.source)) {
    const std::string& type = string_at(*step, "type");
    if (type == "TemplateProcessing") {
      read_template(*step, data);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      data.start = checked_id(step->at("cls").at(1), data);
      data.adds_start = true;
      data.ends.push_back(checked_id(step->at("sep").at(1), data));
    } else if (type != "ByteLevel") {  // That only adjusts offsets.
      refuse_step(data.source, "the post-processor ", step->at("type"));
    }
  }
}

}  // namespace tgraph::detail
