#include <tgraph/tgraph.hpp>

#include "back_end.hpp"
#include "support/errors.hpp"
#include "support/logits.hpp"
#include "support/shaders.hpp"
#include "support/synthetic_families.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;
namespace shaders = tgraph::webgpu::detail;

namespace {

model load_for(const shaders::adapter_facts& adapter, const checkpoint& file, const options& wanted) {
  auto [bound, code] = bind_stock(file, wanted);
  return model(std::make_unique<shaders::executor>(std::move(bound), code, wanted, adapter));
}

struct mish : activation {
  static constexpr const char* name = "mish";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) {
    if (x > 1 && x < 1.5F) return 1;
    return x < -2 ? 0 : x * tanhf(log1pf(expf(x))) + erff(x);
  }
};

struct only_floats : activation {
  static constexpr const char* name = "only_floats";
  static TGRAPH_HOST_DEVICE float apply(float x) { return -x; }
};

template <class Activation> struct own_layer : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto h = norm(g, x, "ffn_norm");
    return function<Activation>{}(x) +
           g.matrix("ffn_down") * glu<Activation>(g.matrix("ffn_gate") * h, g.matrix("ffn_up") * h);
  }
};

double difference(model loaded, model on_cpu, const std::vector<std::size_t>& chunks) {
  const std::vector<token> tokens = random_tokens(20, loaded.info().vocabulary);
  sequence plain = on_cpu.start();
  rows wanted;
  for (const auto& entry : feed_showing_all(plain, tokens)) wanted.push_back(entry.second);
  sequence text = loaded.start();
  return worst_nmse(feed_in_chunks(text, tokens, chunks), wanted);
}

}  // namespace

TEST_CASE("a layer and a pointwise op of one's own run with no WGSL") {
  on_webgpu();
  const checkpoint file = synthetic_llama().file;
  CHECK(difference(webgpu::load<own_layer<mish>>(file), cpu::load<own_layer<mish>>(file), {1, 19}) < 1e-9);
}

TEST_CASE("what has no shader is refused at load, by name") {
  const options wanted = on_webgpu();
  check_error([] { webgpu::load<own_layer<only_floats>>(synthetic_llama().file); },
              {"WebGPU", "only floats", "template <scalar T>"});
  check_error([&] { load(families::deepseek2(3, 32), wanted); }, {"deepseek2", "head_matmul", "WebGPU"});
  check_error([] { load(synthetic_llama().file, {.device = device::webgpu, .split = {1, 1}}); }, {"split", "WebGPU"});
  check_error([] { load(synthetic_llama().file, {device::webgpu, lowering::kernels}); }, {"lowering", "CUDA"});
}

TEST_CASE("a real GPU's shaders run without subgroups or f16, and with matrices that span buffers") {
  on_webgpu();
  const checkpoint file = synthetic_llama({.head_size = 64,
                                           .width = 256,
                                           .feed_forward = 256,
                                           .vocabulary = 4000,
                                           .layers = 1,
                                           .formats = {format_id::q6_k}})
                              .file;
  const options wanted{.context = 20, .batch = 20};
  const shaders::adapter_facts small{.is_hardware = true, .largest_buffer = 600 << 10};
  auto [bound, code] = bind_stock(file, wanted);
  const shaders::schedule step(std::move(bound), code, small);
  CHECK(std::ranges::any_of(step.pieces, &shaders::matrix_piece::first_row));
  CHECK(difference(load_for(small, file, wanted),
                   load(file, {.device = device::cpu, .prefill_type = prefill_type::floating_point}),
                   {1, 19}) < webgpu_back_end::limits.quantised_model);
}

TEST_CASE("logits stay valid while their sequence is saved") {
  sequence text = load(synthetic_llama().file, on_webgpu()).start();
  const std::span<const float> logits = text.feed(1);
  const std::vector<float> before(logits.begin(), logits.end());
  CHECK(!text.save().empty());
  CHECK(std::ranges::equal(logits, before));
}

TEST_CASE("too large a buffer is an error") {
  on_webgpu();
  check_error(
      [] {
        load_for({.name = "it", .largest_buffer = 1 << 20}, synthetic_llama().file, {.context = 1 << 16, .batch = 1});
      },
      {"cache", "MiB", "shorter context"});
  const shaders::device_queue device(shaders::find_adapter());
  CHECK_THROWS_AS(device.allocate(std::size_t{1} << 40, WGPUBufferUsage_Storage), error);
  CHECK_THROWS_AS(device.encode(), error);
}

TEST_CASE("a lost device is an error") {
  model loaded = load(synthetic_llama().file, on_webgpu());
  sequence text = loaded.start();
  wgpuDeviceDestroy(executor_of(loaded).device().get());
  for (int attempt = 0; attempt < 2; ++attempt) check_error([&] { text.feed(1); }, {"WebGPU"});
  CHECK(text.size() == 0);
}
