// Continues a prompt with a rank in each process:  mpirun -n 2 several_hosts MODEL cpu|cuda PROMPT
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/split/mpi.hpp>
#include <tgraph/text/generator.hpp>

#ifdef WITH_NCCL
#include <tgraph/split/mpi_nccl.hpp>
#endif

#include <iostream>

namespace {

std::shared_ptr<tgraph::communicator> join(std::string_view device) {
#ifdef WITH_NCCL
  if (device == "cuda") return tgraph::gpu::join_over_mpi(MPI_COMM_WORLD);
#endif
  tgraph::require(device == "cpu", "the device is cpu, or cuda in a build with NCCL");
  return std::make_shared<tgraph::cpu::mpi_communicator>(MPI_COMM_WORLD);
}

/// Every process gets the same logits, so with the same seed all pick the same tokens.
void run(const char* path, const char* device, const char* prompt) {
  const std::shared_ptr<tgraph::communicator> own = join(device);
  tgraph::model model = tgraph::load(tgraph::open_checkpoint(path), {.ranks = {own}});
  tgraph::generator(model, tgraph::tokenizer(path), {.max_tokens = 100}).complete(prompt, [&](std::string_view text) {
    if (own->rank == 0) std::cout << text << std::flush;
  });
}

}  // namespace

int main(int count, char** arguments) try {
  MPI_Init(&count, &arguments);
  tgraph::require(count == 4, "usage: mpirun -n 2 several_hosts MODEL cpu|cuda PROMPT");
  run(arguments[1], arguments[2], arguments[3]);
  MPI_Finalize();
} catch (const tgraph::error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
