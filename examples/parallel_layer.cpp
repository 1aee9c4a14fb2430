// A layer that the library has never seen: attention and feed-forward side by side, with an activation of its own.
// g++ builds it for the CPU. nvcc also derives a persistent kernel from it, which is checked against the CPU.
#ifdef __CUDACC__
#include <tgraph/tgraph.cuh>
#else
#include <tgraph/tgraph.hpp>
#endif

#include <cstdio>
#include <cstring>
#include <vector>

using namespace tgraph;

struct squared_relu : activation {
  static constexpr const char* name = "squared_relu";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x > 0 ? x * x : 0; }
};

struct parallel_model : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto keys = g.cache("keys");
    const auto values = g.cache("values");
    const auto h = norm(g, x, "norm");
    const auto project = [&](const char* name) { return heads(g.matrix(name) * h, g.literal(64)); };

    store(keys, rope<rope_mode::neox>(project("k"), g.angles()));
    store(values, project("v"));
    const auto attended = merge(attention(rope<rope_mode::neox>(project("q"), g.angles()), keys, values));
    const auto hidden = function<squared_relu>{}(g.matrix("up") * h);
    return x + g.matrix("out") * attended + g.matrix("down") * hidden;
  }
};

checkpoint random_checkpoint() {
  checkpoint file;
  file.set("general.architecture", "parallel");
  file.set("parallel.block_count", 3);
  file.set("parallel.rope.dimension_count", 64);
  file.set("parallel.attention.layer_norm_rms_epsilon", 1e-5);
  unsigned seed = 1;
  const auto add = [&](const char* name, int columns, int rows) {
    std::vector<std::uint8_t> bytes(sizeof(float) * columns * rows);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      seed = seed * 1664525 + 1013904223;
      const float value = (rows == 1 ? 1.0F : 0.0F) + (static_cast<float>(seed) * 0x1p-32F - 0.5F) / 8;
      std::memcpy(&bytes[at], &value, sizeof value);
    }
    file.add_tensor(name, format_id::f32, {columns, rows, 1, 1}, bytes);
  };
  // A tensor without a layer's prefix serves every layer.
  for (const char* name : {"token_embd.weight", "q.weight", "out.weight", "up.weight", "down.weight"})
    add(name, 256, 256);
  for (const char* name : {"k.weight", "v.weight"}) add(name, 256, 128);
  for (const char* name : {"norm.weight", "output_norm.weight"}) add(name, 256, 1);
  return file;
}

std::vector<float> last_logits(model model) {
  for (const stage_report& stage : model.plan().stages)
    std::printf("%s, %s: %s\n", model.info().lowering.c_str(), stage.section.c_str(), stage.name.c_str());
  sequence text = model.start();
  for (token id = 1; id < 20; ++id) text.feed(id);
  const std::span<const float> logits = text.feed(20);
  return {logits.begin(), logits.end()};
}

int main() {
  const checkpoint file = random_checkpoint();
  const std::vector<float> expected = last_logits(cpu::load<parallel_model>(file));
  std::printf("the first logit is %g\n", expected[0]);
#ifdef __CUDACC__
  if (!gpu::is_available()) return 77;
  const std::vector<float> logits = last_logits(gpu::load<parallel_model>(file));
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    error += (logits[i] - expected[i]) * (logits[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  std::printf("the GPU's normalised squared error is %.1e\n", error / size);
  if (!(error / size < 2e-5)) return 1;
#endif
}
