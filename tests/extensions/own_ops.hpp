#pragma once

#include <tgraph/tgraph.hpp>

#include <array>

// Ops and a rule, as a user would write them.
namespace outside {

using namespace tgraph;  // NOLINT(google-build-using-namespace)

#ifdef __CUDACC__
/// It lets the next kernel start at once, and is slow, so that one which did not wait would read old values.
template <class Op, class... View> __global__ void late_elements(int size, View... views) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  __nanosleep(20'000);
  for (int index = threadIdx.x; index < size; index += blockDim.x) Op::element(blockIdx.x, index, views...);
}
#endif

template <class Op, class... View> struct by_element : own_kernel {
  static constexpr split shard(const splits& operands) { return common_split(operands); }

  static void run(int tokens, result_view y, View... rest) {
    for (int token = 0; token < tokens; ++token)
      for (int index = 0; index < y.shape.size(); ++index) Op::element(token, index, y, rest...);
  }
#ifdef __CUDACC__
  static void launch(gpu::stream stream, int tokens, result_view y, View... rest) {
    late_elements<Op><<<tokens, 128, 0, stream>>>(y.shape.size(), y, rest...);
  }
#endif
};

struct butterfly : by_element<butterfly, result_view, operand_view, operand_view, operand_view> {
  static constexpr const char* name = "butterfly";
  using signature = std::array<tensor, 2>(tensor a, tensor b, number weight);

  static std::array<shape, 2> result(const operand& a, const operand& b, const operand& /*weight*/) {
    require(a.shape == b.shape, a.name, " and ", b.name, " differ in shape");
    return {a.shape, a.shape};
  }
  static TGRAPH_HOST_DEVICE void element(int token, int i, result_view sum, result_view difference, operand_view a,
                                         operand_view b, operand_view weight) {
    sum(token, i) = a(token, i) + weight(0, 0) * b(token, i);
    difference(token, i) = a(token, i) - weight(0, 0) * b(token, i);
  }
};

struct tanh_times : by_element<tanh_times, operand_view, operand_view> {
  static constexpr const char* name = "tanh_times";
  using signature = tensor(tensor a, tensor b);

  static shape result(const operand& a, const operand& /*b*/) { return a.shape; }
  static TGRAPH_HOST_DEVICE void element(int token, int i, result_view y, operand_view a, operand_view b) {
    y(token, i) = tanhf(a(token, i)) * b(token, i);
  }
};

struct tanh_into_product {
  using from = patterns::on<ops::multiply, patterns::on<ops::tanh>>;
  static auto to(ops::multiply, ops::tanh) -> tanh_times;
};

/// Writes nothing if its input starts with a large value, so whatever reads it in the persistent kernel waits in vain.
struct sometimes_silent : rowwise {
  static constexpr const char* name = "sometimes_silent";
  using signature = tensor(tensor x);

  static shape result(const operand& x) { return x.shape; }
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x) {
    if (x(0, 0) < 1000) y.fill([&](int i) { return x(y.row, i); });
  }
};

}  // namespace outside
