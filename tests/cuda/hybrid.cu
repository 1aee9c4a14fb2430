#include "support/cases/hybrid.hpp"

#include "back_ends.cuh"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

template <class BackEnd> model load_stock(const checkpoint& file, const options& given) {
  options wanted = given;
  wanted.device = device::cuda;
  wanted.lowering = std::same_as<BackEnd, in_kernels> ? lowering::kernels : lowering::persistent;
  skip_without_gpu();
  return load(file, wanted);
}

}  // namespace

GPU_TEST_CASE("a hybrid gives the same at every step length") {
  hybrid::check_step_lengths(load_stock<TestType>, TestType::limits.float_model);
}
GPU_TEST_CASE("a hybrid withdraws what its snapshots allow, or starts again") {
  hybrid::check_withdrawal(load_stock<TestType>, TestType::limits.float_model);
}
GPU_TEST_CASE("a hybrid's fork has its snapshots") {
  hybrid::check_forks(load_stock<TestType>, TestType::limits.float_model);
}
GPU_TEST_CASE("a hybrid's sequences stay apart") {
  hybrid::check_interleaving(load_stock<TestType>, TestType::limits.float_model);
}

TEST_CASE("decoding 300 tokens on a hybrid captures one graph") {
  examination test = hybrid::examine(load_stock<in_kernels>, 1, 4);
  for (int i = 0; i < 300; ++i) test.feed({1});
  CHECK(test.counts().graph_captures == 1);
  CHECK(test.counts().graph_replays == 299);
  CHECK(test.error() <= in_kernels::limits.float_model);
}

TEST_CASE("one graph serves a hybrid's prompts however their tokens are shared out") {
  examination test = hybrid::examine(load_stock<in_kernels>, 2, 1);
  for (const int first : {32, 32, 64, 75, 118}) test.feed({first, 150 - first});
  CHECK(test.counts().graph_captures == 1);
  CHECK(test.counts().graph_replays == 4);
  CHECK(test.error() <= in_kernels::limits.float_model);
}
