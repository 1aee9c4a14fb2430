#include "support/cases/hybrid.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr double limit = 1e-6;  // The cache's halves may round the other way.

model on_cpu(const checkpoint& file, const options& given) {
  options wanted = given;
  wanted.device = device::cpu;
  wanted.threads = 1;
  return load(file, wanted);
}

}  // namespace

TEST_CASE("a hybrid gives the same at every step length") { hybrid::check_step_lengths(on_cpu, limit); }
TEST_CASE("a hybrid withdraws what its snapshots allow, or starts again") { hybrid::check_withdrawal(on_cpu, limit); }
TEST_CASE("a hybrid's fork has its snapshots") { hybrid::check_forks(on_cpu, limit); }
TEST_CASE("a hybrid's sequences stay apart") { hybrid::check_interleaving(on_cpu, limit); }
