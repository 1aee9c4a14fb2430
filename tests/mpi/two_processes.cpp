// Both processes run every case, in the same order.
#include <tgraph/split/mpi.hpp>

#include <catch2/catch_session.hpp>

#include "support/cases/splits.hpp"
#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("two processes match one") {
  const std::vector<token> tokens = random_tokens(60, 101);
  for (const checkpoint& file : {synthetic_llama({.key_heads = 3, .has_biases = true}).file, synthetic_hybrid().file}) {
    options wanted{.device = device::cpu, .threads = 1};
    const observed whole = run_in_chunks(file, wanted, tokens);
    wanted.split = {2, 1};
    const observed in_threads = run_in_chunks(file, wanted, tokens);
    wanted.ranks = {std::make_shared<cpu::mpi_communicator>(MPI_COMM_WORLD)};
    REQUIRE(wanted.ranks[0]->size == 2);
    CHECK(load(file, wanted).plan().ranks.size() == 1);
    for (const auto& [position, logits] : run_in_chunks(file, wanted, tokens)) {
      CHECK(logits == in_threads.at(position));
      CHECK(nmse(logits, whole.at(position)) <= 1e-6);
    }
  }
}

TEST_CASE("a process that stops answering is an error on the other") {
  const auto own = std::make_shared<cpu::mpi_communicator>(MPI_COMM_WORLD, 0.2);
  sequence text = load(synthetic_llama().file, {.threads = 1, .ranks = {own}}).start();
  const auto expect_silence = [&] {
    check_error([&] { text.feed(1); }, {"did not answer within"});
    check_error([&] { text.feed(1); }, {"out of step"});
  };
  if (own->rank == 0) expect_silence();
  MPI_Barrier(MPI_COMM_WORLD);
  if (own->rank == 1) expect_silence();
  CHECK(text.size() == 0);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  Catch::Session session;
  session.configData().runOrder = Catch::TestRunOrder::Declared;
  const int status = session.run(count, arguments);
  MPI_Finalize();
  return status;
}
