#include "support/cases/hybrid.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double limit = 1e-6;  // The cache's halves may round the other way.

model load_on_cpu(const checkpoint& file, const options& given) {
  options wanted = given;
  wanted.device = device::cpu;
  wanted.threads = 1;
  return load(file, wanted);
}

}  // namespace

TEST_CASE("a hybrid gives the same at every step length") { hybrid::check_step_lengths(load_on_cpu, limit); }
TEST_CASE("a hybrid withdraws what its snapshots allow, or starts again") {
  hybrid::check_withdrawal(load_on_cpu, limit);
}
TEST_CASE("a hybrid's fork has its snapshots") { hybrid::check_forks(load_on_cpu, limit); }
TEST_CASE("a hybrid's sequences stay apart") { hybrid::check_interleaving(load_on_cpu, limit); }
