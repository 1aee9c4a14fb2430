#include "jinja/render.hpp"
#include "jinja/values/printing.hpp"

#include <cstdlib>
#include <string_view>

using namespace tgraph;
using namespace tgraph::detail;

// The input is a template. Any outcome but text or a tgraph::error is a finding, and so is a caller's byte that comes
// out as markup. Only the caller has the byte 0xF5, which is in no character and which no escape can spell.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  static const jinja::dict variables = [] {
    jinja::dict all = jinja::from_json(R"({
      "messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": true, "numbers": [3, 1, 4, 1],
      "table": {"b": [1, null], "a": "é", "C": 1.5}, "people": [{"name": "b", "age": 3}, {"name": "A", "age": 9}]})",
                                       "variables")
                          .as_dict();
    all.set("word", jinja::text("Héllo \xF5ß", jinja::origin::caller));
    return all;
  }();
  const std::string_view source(data, size);
  jinja::budget limits(20'000, 1U << 22);
  const jinja::text output = jinja::render(jinja::parse(source), variables, limits);
  for (std::size_t at = 0; at < output.size(); ++at)
    if (output.bytes()[at] == '\xF5' && output.origin_at(at) == jinja::origin::markup &&
        source.find('\xF5') == std::string_view::npos)
      std::abort();
  return 0;
} catch (const error&) {
  return 0;
}
