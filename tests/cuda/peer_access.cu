#include <tgraph/split/peer_access.cuh>

#include "back_ends.cuh"

using namespace tgraph;

TEST_CASE("peer access is used only where a pattern arrives whole") {
  testing::skip_without_gpu();
  constexpr int gpus[] = {0, 0};
  CHECK(gpu::detail::connect_gpus(gpus).empty());
  CHECK(gpu::detail::connect_gpus(gpus, [](int /*from*/, int /*to*/) { return false; }).ends_with("arrives damaged"));
}
