#include "back_ends.cuh"
#include "support/cases/expert_ops.hpp"
#include "support/cases/mixture.hpp"

using namespace tgraph::testing;

GPU_TEST_CASE("expert products conform") { expert_products_conform<TestType>(std::same_as<TestType, in_one_kernel>); }
GPU_TEST_CASE("an expert may be chosen twice, or be out of range") {
  skip_without_gpu();
  repeated_and_stray_choices_work<TestType>();
}
GPU_TEST_CASE("many experts share a long step") { many_experts_share_a_long_step<TestType>(); }
TEST_CASE("busy experts give the same bits each time") { busy_experts_repeat_their_bits<in_kernels>(); }
GPU_TEST_CASE("routing follows its definition") { routing_follows_its_definition<TestType>(); }

GPU_TEST_CASE("a mixture of experts matches the reference") {
  const loader stock = [](const tgraph::checkpoint& file, const tgraph::options& wanted) {
    skip_without_gpu();
    return tgraph::load(file, wanted);
  };
  mixture::check(stock, TestType::limits);
}
