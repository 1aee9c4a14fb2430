#pragma once

#include <tgraph/cuda/persistent/consumer.cuh>
#include <tgraph/cuda/producer.cuh>
#include <tgraph/cuda/stage_list.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

/// A plan's ops. One that recurs, such as a matmul with a residual, is compiled once.
template <operation... Op> struct op_dispatch {
  template <operation One> static TGRAPH_DEVICE constexpr int first_place() {
    int place = 0;
    static_cast<void>(((std::same_as<One, Op> || (++place, false)) || ...));
    return place;
  }

  template <int... Place> static TGRAPH_DEVICE void visit(const byte* entry, auto visitor, indices<Place...> /*all*/) {
    const int op = at<stage_header>(entry, 0).op;
    const auto attempt = [&]<class One, int Own>() {
      if constexpr (first_place<One>() == Own) {
        if (((std::same_as<One, Op> && op == Place) || ...)) {
          visitor.template operator()<One>(at<record_of<One>>(entry, sizeof(stage_header)));
          return true;
        }
      }
      return false;
    };
    static_cast<void>((attempt.template operator()<Op, Place>() || ...));
  }

  static TGRAPH_DEVICE void visit(const byte* entry, auto visitor) { visit(entry, visitor, std::make_integer_sequence<int, sizeof...(Op)>{}); }
};

/// A whole step.
template <operation... Op>
__global__ void __launch_bounds__(threads_with_producer, 1) run_step([[maybe_unused]] const __grid_constant__ persistent_arguments arguments) {
#if __CUDA_ARCH__ == 900
  const record_queue records(arguments);
  records.open();
  ring_user::open();

  if (warp_index() == block_warps) {
    producer<only_token> copier(arguments.ring, {arguments});
    TGRAPH_ROLLED
    for (int stage = -record_queue::lead; stage < arguments.stages; ++stage) {
      records.request(stage + record_queue::lead);
      if (stage < 0) continue;
      op_dispatch<Op...>::visit(records.acquire(stage), [&]<class One>([[maybe_unused]] const record_of<One>& record) {
        if constexpr (streams<body<One>>) body<One>::stream(record, copier);
      });
    }
  } else {
    consumer context{{{arguments.ring}}, {arguments}};
    context.mark();
    TGRAPH_ROLLED
    for (; context.stage != arguments.stages; ++context.stage) {
      // Otherwise every body's lane arithmetic is hoisted out of this loop, and spills.
      asm volatile("" : "+r"(context.lane), "+r"(context.warp));
      op_dispatch<Op...>::visit(records.acquire(context.stage), [&]<class One>(const record_of<One>& record) { body<One>::run(record, context); });
      records.release(context.stage);
      context.mark(1);
    }
  }
#endif
}

using persistent_kernel = void (*)(persistent_arguments);

/// Null if some stage cannot run in one.
template <operation... Op> persistent_kernel persistent_kernel_for(type_list<Op...> /*stages*/) {
  if constexpr ((needs_kernel_boundary<Op> || ...)) {
    return nullptr;
  } else {
    return run_step<Op...>;
  }
}

}  // namespace tgraph::gpu::detail
