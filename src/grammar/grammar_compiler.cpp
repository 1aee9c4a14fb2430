#include <tgraph/grammar/grammar.hpp>

#include "formats.hpp"
#include "grammar_mask.hpp"
#include "xgrammar/messages.hpp"

#include <tgraph/text/reply_parser.hpp>

#include <xgrammar/compiler.h>

#include <new>
#include <variant>

namespace tgraph {
namespace detail {
namespace {

/// A grammar can ask for a special token only if it is one of the syntax's markers.
xgrammar::TokenizerInfo vocabulary_of(const tokenizer& words, const reply_syntax& syntax, token end_of_turn) {
  std::vector<token> stops(words.stop_tokens().begin(), words.stop_tokens().end());
  if (end_of_turn != no_token && std::ranges::count(stops, end_of_turn) == 0) stops.push_back(end_of_turn);
  require(!stops.empty(), words.source(), ": the model has no token that ends a text, so a grammar could never end");
  std::vector<std::string> pieces(words.size());
  for (token id = 0; id < words.size(); ++id)
    if (!words.is_special(id) || is_marker(syntax, words.piece(id))) pieces[id] = words.piece(id);
  return {pieces, xgrammar::VocabType::RAW, words.size(), stops};
}

}  // namespace

struct grammar_vocabulary {
  static constexpr int threads = 4;
  static constexpr std::int64_t cache_bytes = 64 << 20;

  std::optional<chat_format> format;
  reply_syntax syntax = format ? format->syntax() : reply_syntax{.reasoning_start = {}, .reasoning_end = {}};
  xgrammar::GrammarCompiler compiler;

  grammar_vocabulary(const tokenizer& words, std::optional<chat_format> chat)
      : format(std::move(chat)),
        compiler(vocabulary_of(words, syntax, format ? format->end_of_turn() : no_token), threads, true, cache_bytes) {}

  /// `what` names it in errors.
  mask_callback compile(ordered_json whole_answer, std::string_view what) {
    const ordered_json tag{{"type", "structural_tag"}, {"format", std::move(whole_answer)}};
    std::string problem;
    try {
      // The compiler's cache would hide a warning the second time.
      take_xgrammar_warning();
      const auto parsed = xgrammar::Grammar::FromStructuralTag(tag.dump());
      const auto* grammar = std::get_if<xgrammar::Grammar>(&parsed);
      problem = grammar != nullptr ? take_xgrammar_warning()
                                   : std::visit([](const auto& each) { return each.what(); }, std::get<1>(parsed));
      if (problem.empty()) return grammar_mask(compiler.CompileGrammar(*grammar), format);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& failure) {
      problem = failure.what();
    }
    fail(what, " cannot be enforced: ", problem);
  }

  mask_callback compile_text(const char* type, const char* key, std::string_view source, std::string_view what) {
    require(source.size() <= grammar_compiler::most_bytes, what, " has over ", grammar_compiler::most_bytes, " bytes");
    const ordered_json given{{"type", type}, {key, source}};
    const bool covers_reasoning = !syntax.reasoning_end.empty() && source.find(syntax.reasoning_end) != source.npos;
    return compile(covers_reasoning ? given : answer_format(syntax, text_format(syntax, given)), what);
  }
};

}  // namespace detail

grammar_compiler::grammar_compiler(const tokenizer& words)
    : vocabulary_(std::make_shared<detail::grammar_vocabulary>(words, std::nullopt)) {}

grammar_compiler::grammar_compiler(const chat_format& format)
    : vocabulary_(std::make_shared<detail::grammar_vocabulary>(format.tokenizer(), format)) {}

mask_callback grammar_compiler::json_schema(std::string_view schema) const {
  const auto json = detail::schema_format(detail::enforceable(detail::parse_grammar_json(schema, "the schema")));
  const reply_syntax& syntax = vocabulary_->syntax;
  return vocabulary_->compile(detail::answer_format(syntax, detail::text_format(syntax, json)), "the schema");
}

mask_callback grammar_compiler::regex(std::string_view pattern) const {
  return vocabulary_->compile_text("regex", "pattern", pattern, "the regular expression");
}

mask_callback grammar_compiler::gbnf(std::string_view grammar) const {
  return vocabulary_->compile_text("grammar", "grammar", grammar, "the grammar");
}

mask_callback grammar_compiler::tool_calls(std::span<const std::string> tools, const tool_choice& choice) const {
  const reply_syntax& syntax = vocabulary_->syntax;
  return vocabulary_->compile(detail::answer_format(syntax, detail::calls_format(syntax, tools, choice)),
                              "a tool's schema");
}

}  // namespace tgraph
