#include "splitter.hpp"

#include "utf8.hpp"

#include <tgraph/error.hpp>
#include <tgraph/io/checks.hpp>

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>
#include <optional>
#include <utility>

namespace tgraph::detail {
namespace {

template <class Object> using owned = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string explain(int code) {
  PCRE2_UCHAR text[256] = {};
  pcre2_get_error_message(code, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

/// Models were trained with a `\s` that means White_Space. PCRE2's own also takes in U+180E.
std::string with_unicode_spaces(std::string_view pattern) {
  constexpr bool has_property = PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40;
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    pattern.remove_prefix(item.size());
    if (has_property && item == "\\s") {
      result += "\\p{White_Space}";
    } else if (has_property && item == "\\S") {
      result += "\\P{White_Space}";
    } else {
      result += item;
    }
  }
  return result;
}

}  // namespace

struct splitter::compiled {
  owned<pcre2_code> code;
};

/// The scratch space of one call, so that threads share only the compiled pattern.
class splitter::search {
 public:
  explicit search(const splitter& owner) : owner_(owner) {
    if (!data_ || !context_) throw std::bad_alloc();
  }

  /// The first match in valid UTF-8, at or after `from`, that is not empty.
  std::optional<std::string_view> next(std::string_view text, std::size_t from) {
    // One long run of spaces may backtrack over its whole length; only a pattern that runs away should be stopped.
    const std::uint64_t most_steps = 10'000'000 + std::uint64_t{32} * text.size();
    pcre2_set_match_limit(context_.get(),
                          std::min<std::uint64_t>(most_steps, std::numeric_limits<std::uint32_t>::max()));
    const int result = pcre2_match(owner_.pattern_->code.get(), code_units(text), text.size(), from,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, data_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) fail(owner_.source_, ": the pre-tokenizer's pattern cannot split this text: ", explain(result));
    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(data_.get());
    require(range[0] >= from && range[1] > range[0], owner_.source_, ": the pre-tokenizer's pattern does not advance");
    return text.substr(range[0], range[1] - range[0]);
  }

 private:
  const splitter& owner_;
  owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

splitter::splitter(std::string_view pattern, matches treatment, std::string source)
    : treatment_(treatment), source_(std::move(source)) {
  const std::string adapted = with_unicode_spaces(pattern);
  constexpr std::uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int code = 0;
  PCRE2_SIZE offset = 0;
  compiled result{
      {pcre2_compile(code_units(adapted), adapted.size(), options, &code, &offset, nullptr), pcre2_code_free}};
  if (!result.code) fail(source_, ": the pre-tokenizer's pattern ", in_quotes(pattern), " is invalid: ", explain(code));
  pcre2_jit_compile(result.code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  pattern_ = std::make_shared<const compiled>(std::move(result));
}

std::string splitter::literal(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

std::vector<std::string_view> splitter::split(std::span<const std::string_view> words) const {
  search search(*this);
  std::vector<std::string_view> result;
  for (std::string_view word : words) {
    while (!word.empty()) {
      const std::size_t valid = valid_length(word);
      const std::string_view run = word.substr(0, valid != 0 ? valid : first_character(word).size);
      if (valid != 0) {
        split_valid(run, search, result);
      } else {
        result.push_back(run);
      }
      word.remove_prefix(run.size());
    }
  }
  return result;
}

void splitter::split_valid(std::string_view text, search& search, std::vector<std::string_view>& words) const {
  std::size_t start = 0;
  const auto cut = [&](std::size_t end, bool keep) {
    if (keep && end > start) words.push_back(text.substr(start, end - start));
    start = end;
  };
  for (std::size_t from = 0; from < text.size();) {
    const auto match = search.next(text, from);
    if (!match) break;
    const std::size_t begin = match->data() - text.data();
    from = begin + match->size();
    if (treatment_ != matches::join_previous) cut(begin, treatment_ != matches::only);
    if (treatment_ != matches::join_next) cut(from, treatment_ != matches::removed);
  }
  cut(text.size(), treatment_ != matches::only);
}

}  // namespace tgraph::detail
