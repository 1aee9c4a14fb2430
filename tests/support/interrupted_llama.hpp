#pragma once

#include <tgraph/models/llama.hpp>
#include <tgraph/ops/own_kernel.hpp>

// Llamas with an op that needs a kernel of its own.
namespace tgraph::testing {

#ifdef __CUDACC__
template <int = 0> __global__ void halve_values(result_view y, operand_view x) {
  if (const int index = blockIdx.y * blockDim.x + threadIdx.x; index < x.shape.size())
    y(blockIdx.x, index) = x(blockIdx.x, index) / 2;
}
#endif

struct halve : own_kernel {
  static constexpr const char* name = "halve";
  using signature = tensor(tensor x);
  static shape result(const operand& x) { return x.shape; }

  static void run(int tokens, result_view y, operand_view x) {
    for (int token = 0; token < tokens; ++token)
      for (int index = 0; index < x.shape.size(); ++index) y(token, index) = x(token, index) / 2;
  }
#ifdef __CUDACC__
  static void launch(gpu::stream stream, int tokens, result_view y, operand_view x) {
    halve_values<<<dim3(tokens, detail::divide_up(x.shape.size(), 256)), 256, 0, stream>>>(y, x);
  }
#endif
};

struct interrupted_head : models::llama {
  static constexpr tensor head(builder& g, tensor x) { return llama::head(g, function<halve>{}(x)); }
};

/// It has the op before every third layer, from the first, and on its logits.
struct interrupted_layers : models::llama {
  static constexpr const char* layer_kinds[] = {"plain", "interrupted"};

  static constexpr tensor layer(builder& g, tensor x, int kind) {
    return kind == 0 ? llama::layer(g, x) : x + llama::layer(g, function<halve>{}(x));
  }
  static constexpr tensor head(builder& g, tensor x) { return function<halve>{}(llama::head(g, x)); }

  static void prepare(checkpoint& file, const options& wanted) {
    llama::prepare(file, wanted);
    models::set_each_layer(file, "layer_kind",
                           [](int layer, const settings& /*own*/) { return layer % 3 == 0 ? 1 : 0; });
  }
};

}  // namespace tgraph::testing
