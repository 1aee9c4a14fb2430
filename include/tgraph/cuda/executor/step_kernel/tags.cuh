#pragma once

#include <tgraph/cuda/executor/step_kernel/protocol.cuh>

namespace tgraph::gpu::detail {

/// How a warp of the step kernel reads and writes activations.
struct tagged_access : block_role {
  TGRAPH_DEVICE bool is_persistent() const { return arguments.tag != 0; }

  /// Polls until every value has this step's tag, and then clears the tags, so that no result depends on them.
  template <load_unit Unit, int Count>
  TGRAPH_DEVICE void receive(loads<Unit, Count>& values, load_sources auto source) const {
    watchdog<input_is_late> dog;
    TGRAPH_ROLLED
    for (;;) {
      bool is_missing = false;
      TGRAPH_UNROLL
      for (int i = 0; i < Count; ++i) {
        const load_source from = source(i);
        if (!from.is_wanted || from.is_constant || has_tag(common_bits(values[i]), arguments.tag)) continue;
        load_relaxed(values[i], from.address);
        is_missing = true;
      }
      if (!__any_sync(all_lanes, is_missing) || __any_sync(all_lanes, dog.gives_up(arguments.step.alarm))) break;
    }
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = with_tag(values[i], source(i).is_constant ? 0 : arguments.tag_bits, 0);
  }

  TGRAPH_DEVICE void publish(float* to, load_unit auto value) const {
    store_relaxed(to, with_tag(value, arguments.tag_bits, arguments.tag));
  }

  TGRAPH_DEVICE void write(const output_view& y, int index, load_unit auto value) const {
    store_relaxed(y.row(token) + index, y.is_final ? value : with_tag(value, arguments.tag_bits, arguments.tag));
  }

  /// For values that only some steps write: their one reader marks them stale.
  TGRAPH_DEVICE void retire(float* values, int count) const {
    TGRAPH_UNROLL
    for (int i = 0; i < count; i += 4)
      if (is_persistent()) store_relaxed(values + i, float4{});
  }

 private:
  static TGRAPH_DEVICE word common_bits(float value) { return __float_as_uint(value); }
  static TGRAPH_DEVICE word common_bits(float4 v) {
    return common_bits(v.x) & common_bits(v.y) & common_bits(v.z) & common_bits(v.w);
  }

  static TGRAPH_DEVICE float with_tag(float value, word cleared, word tag) {
    return __uint_as_float((__float_as_uint(value) & ~cleared) | tag);
  }
  static TGRAPH_DEVICE float4 with_tag(float4 v, word cleared, word tag) {
    return {with_tag(v.x, cleared, tag), with_tag(v.y, cleared, tag), with_tag(v.z, cleared, tag),
            with_tag(v.w, cleared, tag)};
  }
};

}  // namespace tgraph::gpu::detail
