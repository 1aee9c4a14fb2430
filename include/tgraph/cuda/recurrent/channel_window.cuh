#pragma once

#include <tgraph/cuda/recurrent/token_run.cuh>
#include <tgraph/plan/stages/recurrent.hpp>

namespace tgraph::gpu::detail {

/// One channel of a convolution in a short step, from some token of a sequence on. Whole warps use it.
class channel_window {
 public:
  static constexpr int tokens = 4;
  static constexpr int quick_taps = 4;  ///< Each further one costs a trip to L2 for each token.

  /// A channel that does not exist reads nothing.
  TGRAPH_DEVICE channel_window(const convolution_source& source, int channel, bool exists, const token_run& run)
      : source_(source),
        run_(run),
        channel_(channel),
        reach_(exists ? source.width : 0),
        slot_(static_cast<unsigned>(run.index) % source.history.slots),
        ring_(source.history.after(run.sequence, 0) + channel),
        x_(source.x.at(run.token, channel)) {}

  /// Calls `use(ahead, total)` for the run's first few tokens, and adds them to the history if it `keeps` that.
  TGRAPH_DEVICE void convolve(const warp_context auto& context, bool keeps, std::invocable<int, float> auto use) const {
    constexpr int past = quick_taps - 1;
    float taps[quick_taps];
    float x[past + tokens];
    TGRAPH_UNROLL
    for (int back = 0; back < quick_taps; ++back) {
      taps[back] = back < reach_ ? __ldg(source_.tap(channel_, 0) - back) : 0;
      if (back > 0) x[past - back] = earlier(back);
    }
    auto fresh = read<float, tokens>(context, [&](int ahead) {
      return load_source{x_ + ahead * source_.x.token_stride, ahead < run_.count && reach_ > 0,
                         source_.x.token_stride == 0};
    });
    const auto untagged = [&](float value) {
      return __uint_as_float(__float_as_uint(value) & ~context.arguments.tag_bits);
    };
    TGRAPH_UNROLL
    for (int i = 0; i < past; ++i) x[i] = untagged(x[i]);  // Only now, so that no read waits for another.
    TGRAPH_UNROLL
    for (int ahead = 0; ahead < tokens; ++ahead) {
      if (ahead == run_.count) break;
      x[past + ahead] = fresh[ahead];
      float total = 0;
      TGRAPH_UNROLL
      for (int back = 0; back < quick_taps; ++back) total += taps[back] * x[past + ahead - back];
      TGRAPH_ROLLED
      for (int back = quick_taps; back < source_.width; ++back)  // The lanes must agree on the end.
        total += reach_ > 0 ? __ldg(source_.tap(channel_, back)) * untagged(earlier(back - ahead)) : 0;
      use(ahead, total);
      if (keeps && reach_ > 0) store_to_l2(slot(ahead), fresh[ahead]);
    }
  }

 private:
  TGRAPH_DEVICE float* slot(int ahead) const {
    const int slots = source_.history.slots;
    const int own = slot_ + ahead;
    return ring_ + (own < 0 ? own + slots : own < slots ? own : own - slots) * source_.history.size;
  }

  /// It needs no wait, since this thread has had all the step's earlier inputs. But they still have their tags.
  TGRAPH_DEVICE float earlier(int back) const {
    const float* from = back > run_.earlier ? slot(-back) : x_ - back * source_.x.token_stride;
    return back < reach_ && back <= run_.index ? __ldcg(from) : 0;
  }

  const convolution_source& source_;
  const token_run& run_;
  int channel_;
  int reach_;  ///< The width, or 0.
  int slot_;
  float* ring_;
  const float* x_;
};

}  // namespace tgraph::gpu::detail
