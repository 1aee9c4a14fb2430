#pragma once

#include <tgraph/ops/pointwise.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA's device overloads are in the global namespace.

namespace tgraph {
namespace ops {

/// `1 / (1 + e^-x)`
struct sigmoid : activation {
  static constexpr const char* name = "sigmoid";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + __expf(-x));
#else
    return 1 / (1 + expf(-x));
#endif
  }
};

/// `x * sigmoid(x)`
struct silu : activation {
  static constexpr const char* name = "silu";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x * sigmoid::apply(x); }
};

/// `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))`
struct gelu : activation {
  static constexpr const char* name = "gelu";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) {
    return x * sigmoid::apply(1.5957691216F * x * (1 + 0.044715F * x * x));  // (1 + tanh(y)) / 2 = sigmoid(2y)
  }
};

/// `x/2 * (1 + erf(x / sqrt(2)))`
struct gelu_erf : activation {
  static constexpr const char* name = "gelu_erf";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) {
#ifdef __CUDA_ARCH__
    // A fit to the logarithm of the normal distribution's tail. The result is within 1e-6, for fewer instructions than
    // erf.
    const float a = fabsf(x);
    const float log_tail =
        -1.00000605F +
        a * (-1.15099583F + a * (-0.459563835F + a * (-0.0521981905F + a * (0.0072246772F - a * 0.000492282627F))));
    return fmaxf(x, 0) - fminf(a, 1e30F) * exp2f(log_tail);
#else
    return 0.5F * x * (1 + erff(x * 0.70710678F));
#endif
  }
};

struct relu : activation {
  static constexpr const char* name = "relu";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x < 0 ? 0 : x; }
};

struct tanh : activation {
  static constexpr const char* name = "tanh";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return tanhf(x); }
};

/// `ln(1 + e^x)`
struct softplus : activation {
  static constexpr const char* name = "softplus";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x > 20 ? x : log1pf(expf(x)); }
};

/// `Activation(gate) * up` as one op, for arrays.
template <std::derived_from<activation> Activation> using gate_with = chain<multiply, 0, Activation>;

/// `cap * tanh(x / cap)`, or `x` if `cap` is 0.
struct softcap : pointwise {
  static constexpr const char* name = "softcap";
  using signature = tensor(tensor x, number cap);
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x, T cap) { return cap == 0 ? x : cap * tanhf(x / cap); }
};

}  // namespace ops

inline constexpr function<ops::sigmoid> sigmoid;
inline constexpr function<ops::silu> silu;
inline constexpr function<ops::gelu> gelu;
inline constexpr function<ops::gelu_erf> gelu_erf;
inline constexpr function<ops::relu> relu;
inline constexpr function<ops::softplus> softplus;
inline constexpr function<ops::softcap> softcap;

/// `Activation(gate) * up`: SwiGLU, GeGLU, ReGLU and so on.
template <std::derived_from<activation> Activation> constexpr tensor glu(tensor_operand gate, tensor_operand up) {
  return function<Activation>{}(gate)*up;
}

// A function, so that it overloads the C library's tanh and does not clash with it.
constexpr tensor tanh(tensor_operand x) { return function<ops::tanh>{}(x); }

}  // namespace tgraph
