#include "rewrite.hpp"

#include <tgraph/base/error.hpp>

#include <cstddef>

namespace tgraph::detail {

std::string replace_matches::operator()(std::string_view text, bool /*opens_text*/) const {
  pattern::search search(from);
  std::string output;
  const auto replace = [&](std::string_view valid) {
    std::size_t done = 0;
    search.for_each_match(valid, [&](std::size_t begin, std::size_t end) {
      output.append(valid.substr(done, begin - done)).append(to);
      done = end;
    });
    output += valid.substr(done);
  };
  for_each_run(text, replace, [&](std::string_view stray) { output += stray; });
  return output;
}

std::string rewritten(std::string_view text, std::span<const rewrite> steps, bool opens_text, std::string_view source) {
  constexpr std::size_t most_growth = 32;  // NFKC makes one ligature 11 times as long.
  std::string result(text);
  for (const rewrite& step : steps) {
    result = std::visit([&](const auto& edit) { return edit(result, opens_text); }, step);
    require(result.size() <= most_growth * text.size(), error_kind::bad_file, source,
            ": the tokenizer's normalizer makes the text more than ", most_growth, " times as long");
  }
  return result;
}

}  // namespace tgraph::detail
