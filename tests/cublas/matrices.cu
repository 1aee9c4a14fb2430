// A program of its own, since all of one must agree on these.
#ifndef TGRAPH_WITH_CUBLASLT
#define TGRAPH_WITH_CUBLASLT
#endif
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS q4_k, f16, f32
#endif

#include "support/cases/matrices.hpp"

#include <tgraph/cuda/load.cuh>

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("cuBLASLt's products match the decoded weights, as the fused kernel's do below it") {
  if (!gpu::is_available()) SKIP("there is no usable GPU");
  random_numbers random(1);
  std::vector<float> inputs(5 * 768);
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = (i < 768 ? 1e6F : 1) * random.centred();
  for (const format_id format : {format_id::q4_k, format_id::f16}) {
    matrices::product_check check(gpu::load<matrices::product_plus_row>, format, {33, 768, 4099}, inputs, true);
    for (const int count : {4095, 4096, 4099, 4099, 4099})
      CHECK(check.worst_error(random_tokens(count, 5, count)) <= 6e-3);
  }
}
