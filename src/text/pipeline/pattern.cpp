#include "pattern.hpp"

#include "oniguruma.hpp"
#include "text/utf8.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>
#include <utility>

namespace tgraph::detail {
namespace {

constexpr std::size_t longest_pattern = 1 << 16;

template <class Object> using pcre2_owner = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string explain_pcre2(int code) {
  PCRE2_UCHAR text[256] = {};
  pcre2_get_error_message(code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

pcre2_owner<pcre2_code> compile_pcre2(std::string_view expression, int& failure) {
  constexpr std::uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(code_units(expression), expression.size(), options, &failure, &offset, nullptr);
  if (failure == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
  return {code, pcre2_code_free};
}

bool pcre2_knows(const std::string& property) {
  int failure = 0;
  return compile_pcre2("\\p{" + property + "}", failure) != nullptr;
}

}  // namespace

struct pattern::compiled {
  pcre2_owner<pcre2_code> code;
  std::string source;
};

pattern::pattern(std::string_view expression, std::string source) {
  require(expression.size() <= longest_pattern, source, ": the tokenizer has a pattern of ", expression.size(),
          " bytes; the limit is ", longest_pattern);
  const auto translated = translate_oniguruma(expression, pcre2_knows);
  if (!translated)
    fail(source, ": the tokenizer's pattern ", in_quotes(expression), " combines sets in a way that is not supported");
  int failure = 0;
  pcre2_owner<pcre2_code> code = compile_pcre2(*translated, failure);
  if (!code) fail(source, ": the tokenizer's pattern ", in_quotes(expression), " is invalid: ", explain_pcre2(failure));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  compiled_ = std::make_shared<const compiled>(compiled{std::move(code), std::move(source)});
}

std::string pattern::literal(std::string_view text) {
  std::string expression;
  for (const char letter : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(letter) != std::string_view::npos) expression += '\\';
    expression += letter;
  }
  return expression;
}

struct pattern::search::scratch {
  pcre2_owner<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  pcre2_owner<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};

  int match(const pcre2_code* code, std::string_view text, std::size_t from) const {
    const auto run = [&](std::uint32_t options) {
      return pcre2_match(code, code_units(text), text.size(), from, options, data.get(), context.get());
    };
    // A group that repeats over a long word outgrows the compiled code's stack. The interpreter uses the heap.
    const int result = run(PCRE2_NO_UTF_CHECK);
    return result == PCRE2_ERROR_JIT_STACKLIMIT ? run(PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT) : result;
  }
};

pattern::search::search(const pattern& wanted) : pattern_(*wanted.compiled_), scratch_(std::make_unique<scratch>()) {
  if (!scratch_->data || !scratch_->context) throw std::bad_alloc();
}

pattern::search::~search() = default;

void pattern::search::for_each_match(std::string_view text,
                                     const std::function<void(std::size_t, std::size_t)>& visit) {
  // One long run of spaces may backtrack over its whole length; only a pattern that runs away should be stopped.
  const std::uint64_t most_steps = 10'000'000 + std::uint64_t{32} * text.size();
  pcre2_set_match_limit(scratch_->context.get(),
                        std::min<std::uint64_t>(most_steps, std::numeric_limits<std::uint32_t>::max()));

  for (std::size_t from = 0, last_end = std::string_view::npos; from < text.size() || from != last_end;) {
    const int result = scratch_->match(pattern_.code.get(), text, from);
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
    if (result < 0)
      fail(error_kind::bad_file, pattern_.source,
           ": the tokenizer's pattern cannot split this text: ", explain_pcre2(result));

    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(scratch_->data.get());
    require(range[0] >= from && range[1] >= range[0], error_kind::bad_file, pattern_.source,
            ": the tokenizer's pattern does not advance");
    if (range[1] == last_end) {
      from += first_character(text.substr(from)).size;
    } else {
      visit(range[0], range[1]);
      from = last_end = range[1];
    }
  }
}

}  // namespace tgraph::detail
