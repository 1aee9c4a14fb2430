#include "nfc.hpp"

#include "utf8.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

struct class_range {
  char32_t first;
  char32_t last;
  int combining_class;
};

struct canonical_pair {
  char32_t whole;
  char32_t first;
  char32_t second;  ///< 0 where `whole` stands for one other character.

  constexpr std::pair<char32_t, char32_t> parts() const { return {first, second}; }
};

#include "unicode_tables.inc"

constexpr auto pairs_by_parts = [] {
  auto pairs = composing_pairs;
  std::ranges::sort(pairs, {}, &canonical_pair::parts);
  return pairs;
}();

struct classed_character {
  char32_t code;
  int combining_class;
};

int combining_class(char32_t code) {
  const auto range = std::ranges::lower_bound(class_ranges, code, {}, &class_range::last);
  return range != class_ranges.end() && range->first <= code ? range->combining_class : 0;
}

/// Hangul syllables stay whole: composing would only put them together again.
void decompose(char32_t code, std::vector<classed_character>& output) {
  using table = std::span<const canonical_pair>;
  for (const table pairs : {table(composing_pairs), table(excluded_pairs)}) {
    const auto pair = std::ranges::lower_bound(pairs, code, {}, &canonical_pair::whole);
    if (pair == pairs.end() || pair->whole != code) continue;
    decompose(pair->first, output);
    if (pair->second != 0) decompose(pair->second, output);
    return;
  }
  output.push_back({code, combining_class(code)});
}

/// The one character that stands for the two, or 0.
char32_t compose(char32_t first, char32_t second) {
  // Hangul is arithmetic: a syllable is a leading consonant, a vowel and an optional trailing consonant.
  constexpr char32_t syllable = 0xAC00, leading = 0x1100, vowel = 0x1161, trailing = 0x11A7;
  constexpr char32_t leadings = 19, vowels = 21, trailings = 28;
  if (first - leading < leadings && second - vowel < vowels)
    return syllable + ((first - leading) * vowels + second - vowel) * trailings;
  if (first - syllable < leadings * vowels * trailings && (first - syllable) % trailings == 0 && second > trailing &&
      second < trailing + trailings)
    return first + (second - trailing);

  const auto pair = std::ranges::lower_bound(pairs_by_parts, std::pair(first, second), {}, &canonical_pair::parts);
  return pair != pairs_by_parts.end() && pair->parts() == std::pair(first, second) ? pair->whole : 0;
}

/// Orders and composes decomposed characters, and moves them to `output`.
void recompose(std::vector<classed_character>& run, std::string& output) {
  for (auto marks = run.begin(); marks != run.end();) {
    const auto starter = std::ranges::find(marks, run.end(), 0, &classed_character::combining_class);
    if (starter - marks > 1) std::ranges::stable_sort(marks, starter, {}, &classed_character::combining_class);
    marks = starter == run.end() ? starter : starter + 1;
  }

  std::size_t kept = 0;
  classed_character* starter = nullptr;
  for (const classed_character next : run) {
    const bool is_reachable =
        starter != nullptr && (starter == &run[kept - 1] || run[kept - 1].combining_class < next.combining_class);
    if (const char32_t whole = is_reachable ? compose(starter->code, next.code) : 0) {
      starter->code = whole;
      continue;
    }
    if (next.combining_class == 0) starter = &run[kept];
    run[kept++] = next;
  }
  for (std::size_t i = 0; i < kept; ++i) append_character(output, run[i].code);
  run.clear();
}

}  // namespace

std::string to_nfc(std::string_view text) {
  std::string output;
  std::vector<classed_character> run;
  while (!text.empty()) {
    const character next = first_character(text);
    if (next.code < 0x80) recompose(run, output);  // Nothing combines with what precedes ASCII or a stray byte.
    if (!next.is_whole()) {
      output.append(text.substr(0, next.size));
    } else if (next.code < 0x80) {
      run.push_back({next.code, 0});
    } else {
      decompose(next.code, run);
    }
    text.remove_prefix(next.size);
  }
  recompose(run, output);
  return output;
}

}  // namespace tgraph::detail
