#include <tgraph/text/embedder.hpp>

#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "model_files.hpp"
#include "output_file.hpp"

namespace cli {
namespace {

std::vector<std::string> texts_to_embed(const arguments& arguments) {
  if (!arguments.embeds_lines) return {read_text(arguments)};
  std::vector<std::string> lines;
  std::istringstream all(read_text(arguments));
  for (std::string line; std::getline(all, line);) lines.push_back(line.substr(0, line.find_last_not_of('\r') + 1));
  return lines;
}

std::vector<tgraph::encoder_input> inputs_to_embed(const arguments& arguments) {
  if (!arguments.tokens.empty()) return {{arguments.tokens}};
  const tgraph::tokenizer tokenizer(arguments.model);
  std::vector<tgraph::encoder_input> inputs;
  for (const std::string& text : texts_to_embed(arguments))
    inputs.push_back(arguments.query ? tgraph::encode_pair(tokenizer, *arguments.query, text)
                                     : tgraph::encode_text(tokenizer, text));
  return inputs;
}

}  // namespace

void embed(const arguments& arguments) {
  std::optional<output_file> out;
  if (arguments.given_flags.contains("--out")) {
    refuse_to_overwrite(arguments.model, arguments.out);
    out.emplace(arguments.out);
  }
  const std::vector<tgraph::encoder_input> inputs = inputs_to_embed(arguments);
  std::size_t longest = 1;
  for (const tgraph::encoder_input& one : inputs) longest = std::max(longest, one.tokens.size());

  const tgraph::checkpoint file = open_file(arguments);
  tgraph::embedder embedder(load_model(arguments, file, for_embeddings(arguments, file, longest, inputs.size())));
  tgraph::require(!arguments.query || embedder.info().pooling == tgraph::pooling::rank,
                  "--query is for a reranker, which this model is not");
  using json_of_floats =
      nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, float>;
  for (const std::vector<float>& each : embedder.embed(inputs))
    out ? out->write(std::as_bytes(std::span(each))) : print(json_of_floats(each).dump() + '\n');
  check_weights();
  if (out) out->finish();
}

}  // namespace cli
