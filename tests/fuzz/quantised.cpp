// The input is a config.json, a NUL, and a safetensors file.
#include <tgraph/io/open.hpp>

#include <string_view>

#include "exercise.hpp"

using namespace tgraph;
using namespace tgraph::testing;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const scratch_folder folder;
  const std::string_view both(data, size);
  const std::size_t end = both.find('\0');
  if (end == std::string_view::npos) return -1;
  folder.write("config.json", both.substr(0, end));
  folder.write("model.safetensors", both.substr(end + 1));
  return allowing_errors([] { exercise(open_checkpoint(folder.path)); });
}
