#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/replies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

// The first byte picks a family, and the rest is an answer. It must be read alike in pieces, and arguments must be
// JSON.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::string tools[] = {R"({"name": "f", "parameters": {"properties": {"city": {"type": "string"}}}})"};
  if (size < 2) return 0;
  const auto choice = static_cast<unsigned char>(data[0]);
  const std::string quoted =
      nlohmann::json(std::string(data + 1, size - 1)).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const std::string text = nlohmann::json::parse(quoted);
  const reply_parser parser(reply_syntaxes()[choice % 32 % reply_syntaxes().size()], tools, (choice & 32) != 0);
  const reply_part whole = parse_in_pieces(parser, text, size, (choice & 64) != 0);
  if (described(whole) != described(parse_in_pieces(parser, text, 1, (choice & 64) != 0))) std::abort();
  for (const tool_call& call : whole.tool_calls)
    if (!nlohmann::json::accept(call.arguments) || !call.arguments.starts_with('{')) std::abort();
  return 0;
}
