#include "exercise.hpp"

using namespace tgraph;
using namespace tgraph::testing;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const scratch_folder folder;
  std::string_view input(data, size);
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "generation_config.json",
                           "special_tokens_map.json", "added_tokens.json"})
    folder.write(name, next_file(input));
  return allowing_errors([] { exercise(tokenizer(folder.path)); });
}
