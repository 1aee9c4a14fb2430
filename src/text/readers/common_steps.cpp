#include "common_steps.hpp"

#include "text/pipeline/unicode.hpp"
#include "text/utf8.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <string>
#include <utility>

namespace tgraph::detail {
namespace {

std::string space_out_han(std::string_view text) {
  // The tokenizers library starts the fifth at 0x2B920, not where Unicode's block does, and models learnt that.
  static constexpr std::pair<char32_t, char32_t> blocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                             {0x20000, 0x2A6DF}, {0x2B920, 0x2CEAF}, {0x2A700, 0x2B81F},
                                                             {0x2F800, 0x2FA1F}};
  return replace_characters(text, [](char32_t code, std::string& output) {
    const bool is_han =
        std::ranges::any_of(blocks, [&](auto block) { return code >= block.first && code <= block.second; });
    if (is_han) output += ' ';
    append_character(output, code);
    if (is_han) output += ' ';
  });
}

}  // namespace

void add_bert_normalizer(tokenizer_data& data, const bert_normalizer& settings) {
  if (settings.cleans) {
    add_replacement(data, R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])", "");
    add_replacement(data, R"(\s)", " ");
  }
  if (settings.spaces_out_han) data.normalizers.emplace_back(edit_text{space_out_han});
  if (settings.strips_accents) {
    data.normalizers.emplace_back(edit_text{to_nfd});
    add_replacement(data, R"(\p{Mn})", "");
  }
  if (settings.lowers_case) data.normalizers.emplace_back(edit_text{to_lower_case});
}

void add_bert_pre_tokenizer(tokenizer_data& data) {
  add_splitter(data, R"(\s+)", splitter::matches::removed);
  add_splitter(data, punctuation_pattern);
}

void add_metaspace(tokenizer_data& data, std::string_view scheme, bool splits) {
  using when = prepend_text::when;
  require(scheme == "always" || scheme == "first" || scheme == "never", data.source, ": the prepend_scheme ",
          in_quotes(scheme), " is not supported");
  const std::string mark(space_mark);
  data.word_steps.emplace_back(replace_text{" ", mark});
  if (scheme != "never") {
    data.word_steps.emplace_back(
        prepend_text{mark, when::if_absent, scheme == "always" ? when::if_absent : when::never});
    data.opens_with_space = true;
  }
  if (splits) add_splitter(data, mark, splitter::matches::join_next);
}

void add_splitter(tokenizer_data& data, std::string_view expression, splitter::matches treatment) {
  data.word_steps.emplace_back(splitter(expression, treatment, data.source));
}

void add_replacement(tokenizer_data& data, std::string_view expression, std::string_view replacement) {
  data.normalizers.emplace_back(replace_matches{pattern(expression, data.source), std::string(replacement)});
}

}  // namespace tgraph::detail
