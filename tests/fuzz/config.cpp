#include <tgraph/io/open.hpp>

#include "exercise.hpp"

using namespace tgraph;
using namespace tgraph::testing;

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const scratch_folder folder;
  folder.write("config.json", {data, size});
  return allowing_errors([] { exercise(open_checkpoint(folder.path)); });
}
