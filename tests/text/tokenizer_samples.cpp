#include <tgraph/io/gguf.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

// tests/oracle/test_vocabularies.py fetches the files and runs this. Each .inp has texts, and its .out a line of ids
// for each.
TEST_CASE("llama.cpp's vocabularies give the tokens of its samples", "[.vocabularies]") {
  int vocabularies = 0;
  for (const auto& entry : std::filesystem::directory_iterator(optional_data("TGRAPH_VOCABULARIES"))) {
    std::filesystem::path path = entry.path();
    if (path.extension() != ".inp") continue;
    std::ifstream inputs(path, std::ios::binary);
    std::ifstream outputs(path.replace_extension(".out"));
    const std::string texts(std::istreambuf_iterator<char>(inputs), {});
    checkpoint file = read_gguf(path.replace_extension());
    // Qwen 3.5's own tokenizer composes characters, but three of these samples were made without that step.
    if (path.stem() == "ggml-vocab-qwen35") file.set("tokenizer.ggml.normalizer.nfc", 0);
    const tokenizer tokenizer(file);

    constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
    std::string_view rest = texts;
    for (std::string line; std::getline(outputs, line);) {
      const std::string_view text = rest.substr(0, rest.find(separator));
      rest.remove_prefix(std::min(rest.size(), text.size() + separator.size()));
      std::istringstream ids(line);
      CAPTURE(path.filename(), text);
      CHECK(tokenizer.encode(text, {.add_start = false}) == std::vector<token>(std::istream_iterator<token>(ids), {}));
    }
    CHECK(rest.empty());
    ++vocabularies;
  }
  CHECK(vocabularies == 15);
}
