#include <tgraph/split/nccl.hpp>

#include <spawn.h>
#include <sys/wait.h>

#include <cstdlib>

#include "support/cases/splits.hpp"
#include "support/errors.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using gpu::nccl_communicator;

namespace {

constexpr const char* id_variable = "TGRAPH_TEST_NCCL_ID";

/// NCCL lets two processes share a GPU only if it takes them for different hosts.
void stay_on_loopback(const char* host) {
  if (describe(synthetic_llama().file).model.device == "cpu") SKIP("there is no usable GPU");
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_HOSTID", host, 1);
}

sequence check_rank(const std::shared_ptr<communicator>& own) {
  const checkpoint file = synthetic_llama({.has_biases = true}).file;
  const std::vector<token> tokens = random_tokens(50, 101);
  model loaded = load(file, {.ranks = {own}});
  sequence text = loaded.start();
  CHECK(worst_nmse(feed_in_chunks(text, tokens, {20, 1, 1, 1, 1, 1}), reference::llama(file, tokens)) <= 2e-5);
  CHECK(loaded.counts().graph_replays == 10);
  return text;
}

}  // namespace

TEST_CASE("one NCCL rank runs inside a CUDA graph") {
  stay_on_loopback("first");
  check_rank(nccl_communicator::make({0})[0]);
}

TEST_CASE("two NCCL processes match the reference, and one that leaves is an error on the other") {
  stay_on_loopback("first");
  const ncclUniqueId id = nccl_communicator::make_id();
  std::string spelt;
  for (const unsigned char each : id.internal)
    spelt += {static_cast<char>('a' + each / 16), static_cast<char>('a' + each % 16)};
  setenv(id_variable, spelt.c_str(), 1);
  std::string program = "/proc/self/exe";
  std::string name = "the second NCCL process";
  char* words[] = {program.data(), name.data(), nullptr};
  pid_t other = 0;
  REQUIRE(posix_spawn(&other, words[0], nullptr, nullptr, words, environ) == 0);

  sequence text = check_rank(nccl_communicator::join(id, 0, 2, 5));
  int status = -1;
  waitpid(other, &status, 0);
  CHECK(status == 0);
  CHECK_THROWS_AS(text.feed(1), error);
  check_error([&] { text.feed(1); }, {"out of step"});
}

TEST_CASE("the second NCCL process", "[.]") {
  const char* spelt = std::getenv(id_variable);
  if (spelt == nullptr) SKIP("the test of two processes starts it");
  stay_on_loopback("second");
  ncclUniqueId id{};
  for (std::size_t i = 0; i < sizeof id.internal; ++i)
    id.internal[i] = static_cast<char>((spelt[2 * i] - 'a') * 16 + spelt[2 * i + 1] - 'a');
  check_rank(nccl_communicator::join(id, 1, 2, 5));
}
