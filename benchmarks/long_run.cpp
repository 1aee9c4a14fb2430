// Decodes many tokens, and reports the spread of the steps' times and any growth in memory:  long_run MODEL [TOKENS]
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <unistd.h>
#ifdef TGRAPH_WITH_CUDA
#include <cuda_runtime.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

constexpr int depth = 1024;
constexpr int lap = 64;  ///< Tokens before going back to `depth`.

void print_memory(const char* when) {
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> resident_pages >> resident_pages;
  std::size_t free = 0;
  std::size_t total = 0;
#ifdef TGRAPH_WITH_CUDA
  static_cast<void>(cudaMemGetInfo(&free, &total));
#endif
  std::printf("%s: %zu KiB on the host, %zu KiB on the GPU\n", when, resident_pages * sysconf(_SC_PAGESIZE) >> 10,
              (total - free) >> 10);
}

}  // namespace

int main(int count, char** arguments) try {
  tgraph::require(count == 2 || count == 3, "usage: long_run MODEL [TOKENS]");
  const int tokens = count == 3 ? std::stoi(arguments[2]) : 100'000;
  tgraph::require(tokens > lap, "there should be over ", lap, " tokens");
  tgraph::model model = tgraph::load(tgraph::open_checkpoint(arguments[1]), {.context = depth + lap});
  tgraph::sequence text = model.start();
  text.feed(std::vector<tgraph::token>(depth, 1));

  std::vector<double> times(tokens, 1);
  for (int step = 0; step < tokens; ++step) {
    if (step == lap) print_memory("after one lap");
    if (step % lap == 0) text.truncate(depth);
    const auto start = std::chrono::steady_clock::now();
    text.feed(step % model.info().vocabulary);
    times[step] = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  print_memory("at the end");
  std::ranges::sort(times);
  const double median = times[tokens / 2];
  const double slow = times[tokens - 1 - tokens / 100];
  std::printf("median %.1f us, 99th percentile %.1f us (%+.1f%%)\n", median, slow, 100 * (slow / median - 1));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
