#pragma once

#include <tgraph/cuda/device/memory_access.cuh>
#include <tgraph/cuda/executor/context.cuh>

#include <concepts>

// Reading activations takes two moves, so that other work can hide the latency: a body makes a `loads` as early as it
// can, and the whole warp passes it to `context.receive` when it needs the values.
namespace tgraph::gpu::detail {

/// One float or four adjacent ones.
template <class T>
concept load_unit = std::same_as<T, float> || std::same_as<T, float4>;

/// Where a load reads. One that is not wanted gives zero.
struct load_source {
  const float* address;
  bool is_wanted;
  bool is_constant;  ///< No stage writes it, so there is nothing to wait for.
};

TGRAPH_DEVICE load_source source_in(const input_view& view, int token, int index, bool is_wanted) {
  return {view.at(token, index), is_wanted, view.token_stride == 0};
}

template <class T>
concept load_sources = std::is_invocable_r_v<load_source, T, int>;

template <load_unit Unit, int Count> struct loads {
  Unit values[Count];

  /// One that is neither wanted nor constant gets the bits of `absent`.
  TGRAPH_DEVICE void issue(load_sources auto source, word absent = 0) {
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) {
      const load_source from = source(i);
      fill(i, from.is_constant ? 0 : absent);
      if (from.is_wanted) load_relaxed(values[i], from.address);
    }
  }

  TGRAPH_DEVICE void fill(int index, word bits) {
    const float value = __uint_as_float(bits);
    if constexpr (std::same_as<Unit, float>) {
      values[index] = value;
    } else {
      values[index] = {value, value, value, value};
    }
  }

  TGRAPH_DEVICE Unit& operator[](int index) { return values[index]; }
};

/// Both moves at once.
template <load_unit Unit, int Count>
TGRAPH_DEVICE loads<Unit, Count> read(const warp_context auto& context, load_sources auto source) {
  loads<Unit, Count> result;
  if constexpr (requires { context.arguments.tag; }) {
    result.issue(source, context.arguments.tag);
    context.poll(result, source);
  } else {
    result.issue(source);
    context.receive(result, source);
  }
  return result;
}

}  // namespace tgraph::gpu::detail
