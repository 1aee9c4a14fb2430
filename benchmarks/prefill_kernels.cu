// Times the prefill kernels alone, and prints a line for each shape. compare_kernels.py adds cuBLAS and PyTorch.
#include <tgraph/models/stock.hpp>

#include <cstdio>
#include <string>

#include "support/synthetic_llama.hpp"
#include "timing.cuh"

using namespace tgraph;

namespace {

/// The times come from a model of one layer, with events between its stages. A matmul's includes converting its input
/// to halves, and attention's includes rope and storing the cache.
void measure(format_id format, int head_size, int feed_forward, int tokens) {
  const int width = 32 * head_size;
  const testing::llama_shape shape{.head_size = head_size,
                                   .key_heads = 8,
                                   .group = 4,
                                   .width = width,
                                   .feed_forward = feed_forward,
                                   .layers = 1,
                                   .formats = {format}};
  model loaded =
      load(testing::synthetic_llama(shape).file, {.lowering = lowering::kernels, .context = tokens, .batch = tokens});
  const int extents[][2] = {{48 * head_size, width}, {width, width}, {2 * feed_forward, width}, {width, feed_forward}};
  int next = 0;
  for (const stage_report& stage : loaded.start().profile(tokens).prompt_stages) {
    if (stage.name.ends_with("attention"))
      std::printf("attention F16 %d 32 8 %d %.1f\n", tokens, head_size, stage.microseconds);
    if (stage.section != "layer" || stage.name.find("matmul") == std::string::npos) continue;
    std::printf("matmul %s %d %d %d %.1f\n", testing::name_of(format).c_str(), tokens, extents[next][0],
                extents[next][1], stage.microseconds);
    ++next;
  }
}

}  // namespace

int main() {
  return benchmarks::run([] {
    for (const int tokens : {512, 4096}) {
      measure(format_id::q4_k, 128, 14336, tokens);
      measure(format_id::f16, 64, 8192, tokens);
    }
  });
}
