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

  TGRAPH_DEVICE void issue(load_sources auto source) {
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] = {};
      if (const load_source from = source(i); from.is_wanted) load_relaxed(values[i], from.address);
    }
  }

  TGRAPH_DEVICE Unit& operator[](int index) { return values[index]; }
};

/// Both moves at once.
template <load_unit Unit, int Count>
TGRAPH_DEVICE loads<Unit, Count> read(const warp_context auto& context, load_sources auto source) {
  loads<Unit, Count> result;
  result.issue(source);
  context.receive(result, source);
  return result;
}

}  // namespace tgraph::gpu::detail
