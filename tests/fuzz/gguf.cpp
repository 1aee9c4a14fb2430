#include <tgraph/io/gguf.hpp>

#include "exercise.hpp"

using namespace tgraph;
using namespace tgraph::testing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return allowing_errors([&] {
    const checkpoint file = read_gguf({data, size});
    allowing_errors([&] { exercise(tokenizer(file)); });
    exercise(file);
  });
}
