// Prints each memory-bound op's share of the GPU's copy bandwidth, on arrays far larger than its cache.
#include <tgraph/arrays.cuh>

#include <cstdio>
#include <vector>

#include "timing.cuh"

using namespace tgraph;
using arrays::view;

namespace {

constexpr std::int64_t head_size = 128;
constexpr std::int64_t heads = 32;
constexpr std::int64_t width = head_size * heads;
constexpr std::int64_t tokens = 32768;

template <element T> void measure(const char* type) {
  const arrays::on_stream gpu;
  const auto memory = benchmarks::random_halves(2 * width * tokens * sizeof(float) / sizeof(float16));
  const view x(reinterpret_cast<T*>(memory.get()), {width, tokens});
  const view y(x.data + width * tokens, {width, tokens});
  const view gain = x.slice(1, 0, 1);
  const auto in_heads = [](view<T> all) { return view(all.data, {head_size, heads, tokens}); };

  std::vector<std::int32_t> places(tokens);
  for (int i = 0; i < tokens; ++i) places[i] = i;
  const auto on_device = benchmarks::upload(places);
  const view positions(reinterpret_cast<const std::int32_t*>(on_device.get()), {tokens});

  const double bytes = 2.0 * sizeof(T) * width * tokens;
  const double ceiling =
      bytes / benchmarks::seconds([&] { cudaMemcpyAsync(y.data, x.data, bytes / 2, cudaMemcpyDeviceToDevice); });
  std::printf("%-4s %-22s %5.0f GB/s\n", type, "cudaMemcpyAsync", ceiling * 1e-9);
  const auto report = [&](const char* name, auto run, double share = 1) {
    const double rate = share * bytes / benchmarks::seconds(run);
    std::printf("%-4s %-22s %5.0f GB/s %4.0f%%\n", type, name, rate * 1e-9, 100 * rate / ceiling);
  };
  report("rope, normal",
         [&] { arrays::rope<rope_mode::normal>(gpu, in_heads(y), in_heads(x), positions, {head_size}); });
  report("rope, neox", [&] { arrays::rope<rope_mode::neox>(gpu, in_heads(y), in_heads(x), positions, {head_size}); });
  report("scale", [&] { arrays::map<ops::scale>(gpu, y, x, 0.5, 1); });
  report("broadcast multiply", [&] { arrays::map<ops::multiply>(gpu, y, x, gain); });
  report("silu", [&] { arrays::map<ops::silu>(gpu, y, x); });
  report("rms_norm", [&] { arrays::rows<ops::rms_norm>(gpu, y, x, gain, 1e-5); });
  report("layer_norm", [&] { arrays::rows<ops::layer_norm>(gpu, y, x, gain, gain, 1e-5); });
  report("l2_norm", [&] { arrays::rows<ops::l2_norm>(gpu, y, x, 1e-5); });
  report("softmax", [&] { arrays::rows<ops::softmax>(gpu, y, x); });
  report(
      "copy, pitched", [&] { arrays::copy(gpu, y.slice(0, 0, width * 3 / 4), x.slice(0, width / 4, width * 3 / 4)); },
      0.75);
  report("copy, heads permuted",
         [&] { arrays::copy(gpu, view(y.data, {head_size, tokens, heads}), in_heads(x).permute({0, 2, 1, 3})); });
}

}  // namespace

int main() {
  return benchmarks::run([] {
    measure<float>("F32");
    measure<float16>("F16");
  });
}
