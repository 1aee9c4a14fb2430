// The tgraph command, for a Llama with an own_kernel op in its head. Compare its `bench` with the command's.
#include <tgraph/command.hpp>
#include <tgraph/models/loading/compile.cuh>

#include "support/interrupted_llama.hpp"

int main(int count, char** words) {
  return tgraph::run_command(count, words, {tgraph::gpu::compile<tgraph::testing::interrupted_head>()});
}
