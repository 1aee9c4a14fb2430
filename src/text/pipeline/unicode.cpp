#include "unicode.hpp"

#include "text/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace tgraph::detail {
namespace {

using code_points = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, int options, code_points& run) {
  std::array<utf8proc_int32_t, 18> parts{};  // Unicode promises that none is longer.
  const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                                         parts.size(), utf8proc_option_t(options), nullptr);
  run.insert(run.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc's own way to order marks takes quadratic time.
void order_marks(code_points& run) {
  for (auto marks = run.begin(); marks != run.end();) {
    const auto starter = std::ranges::find(marks, run.end(), 0, combining_class);
    if (starter - marks > 1) std::ranges::stable_sort(marks, starter, {}, combining_class);
    marks = starter == run.end() ? starter : starter + 1;
  }
}

std::string to_normal_form(std::string_view text, int options) {
  std::string output;
  code_points run;
  const auto end_run = [&] {
    if (run.size() > 1) {
      order_marks(run);
      run.resize(utf8proc_normalize_utf32(run.data(), std::ssize(run), utf8proc_option_t(options | UTF8PROC_STABLE)));
    }
    for (const utf8proc_int32_t code : run) append_character(output, code);
    run.clear();
  };
  while (!text.empty()) {
    const character next = first_character(text);
    // Nothing combines with what precedes ASCII or a stray byte. Nor does U+11A7, which utf8proc 2.8 would swallow.
    if (next.code < 0x80 || next.code == 0x11A7) end_run();
    if (!next.is_whole()) {
      output.append(text.substr(0, next.size));
    } else if (next.code < 0x80) {
      run.push_back(static_cast<utf8proc_int32_t>(next.code));
    } else {
      decompose(next.code, options, run);
    }
    text.remove_prefix(next.size);
  }
  end_run();
  return output;
}

}  // namespace

std::string to_nfc(std::string_view text) { return to_normal_form(text, UTF8PROC_COMPOSE); }
std::string to_nfd(std::string_view text) { return to_normal_form(text, UTF8PROC_DECOMPOSE); }
std::string to_nfkc(std::string_view text) { return to_normal_form(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT); }
std::string to_nfkd(std::string_view text) { return to_normal_form(text, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT); }

std::string to_lower_case(std::string_view text) {
  return replace_characters(text, [](char32_t code, std::string& output) {
    append_character(output, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == U'\u0130') append_character(output, U'\u0307');  // The dotted capital I keeps its dot.
  });
}

std::size_t first_grapheme_size(std::string_view text) {
  character last = first_character(text);
  std::size_t size = last.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += last.size) {
    const character next = first_character(text.substr(size));  // A stray byte has the code 0, which stands alone.
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state))
      break;
    last = next;
  }
  return size;
}

bool is_word_character(char32_t code) {
  const std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
  const bool is_joiner = code == U'\u200C' || code == U'\u200D';
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" || category == "Pc" ||
         is_joiner;
}

}  // namespace tgraph::detail
