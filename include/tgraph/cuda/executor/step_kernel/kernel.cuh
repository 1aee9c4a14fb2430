#pragma once

#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

/// The record that a body takes in the step kernel.
template <class Body> struct step_record : std::type_identity<typename Body::record> {};
template <operation Op> struct step_record<body<Op>> : std::type_identity<record<Op>> {};
template <class Body> using step_record_of = typename step_record<Body>::type;

template <operation One, operation... Op> constexpr auto step_body_of() {
  if constexpr (requires { typename body<One>::template in_step_kernel<Op...>; }) {
    return std::type_identity<typename body<One>::template in_step_kernel<Op...>>{};
  } else {
    return std::type_identity<body<One>>{};
  }
}

/// The bodies of a plan's ops. One that recurs is compiled once.
template <class... Body> struct body_dispatch {
  template <int... Place> static TGRAPH_DEVICE void visit(const byte* entry, auto visitor, indices<Place...> /*all*/) {
    const int op = at<stage_header>(entry, 0).op;
    const auto attempt = [&]<class One, int Own>() TGRAPH_INLINE {
      if constexpr (first_place<One, Body...>() == Own && !std::derived_from<step_record_of<One>, kernel_boundary>) {
        if (((std::same_as<One, Body> && op == Place) || ...)) {
          visitor.template operator()<One>(at<step_record_of<One>>(entry, sizeof(stage_header)));
          return true;
        }
      }
      return false;
    };
    static_cast<void>((attempt.template operator()<Body, Place>() || ...));
  }

  static TGRAPH_DEVICE void visit(const byte* entry, auto visitor) {
    visit(entry, visitor, std::make_integer_sequence<int, sizeof...(Body)>{});
  }
};

template <operation... Op> using op_dispatch = body_dispatch<typename decltype(step_body_of<Op, Op...>())::type...>;

/// It may be read before the previous kernel ends, since a step starts with kernels of other kinds, which wait
/// before they let the next one start.
TGRAPH_DEVICE void fetch_rows(const step_arguments& arguments, int index) {
  const bool all_fit = arguments.tokens <= most_decode_tokens;
  if (arguments.blocks_each == 0 || index >= (all_fit ? arguments.tokens : 1)) return;
  const int token = all_fit ? index : blockIdx.x / arguments.blocks_each;
  control().rows[token % most_decode_tokens] =
      arguments.step.rows != nullptr ? arguments.step.rows[token] : arguments.rows[token];
}

template <operation... Op>
__global__ void __launch_bounds__(threads_with_producer, 1) run_step(const __grid_constant__ step_arguments arguments) {
  let_next_kernel_start();  // It cannot crowd this one, which takes all the shared memory.
  const record_queue records(arguments);
  if (warp_index() == block_warps) {
    const int lane = threadIdx.x % 32;
    full(lane).initialise(1);
    empty(lane).initialise(block_warps);
    records.open();
    TGRAPH_ROLLED
    for (int stage = 0; stage < record_queue::lead; ++stage) records.request(stage);
  }
  fetch_rows(arguments, threadIdx.x);
  __syncthreads();

  if (warp_index() == block_warps) {
    producer copier(arguments);
    TGRAPH_ROLLED
    for (int stage = 0; stage != arguments.stages; ++stage) {
      records.request(stage + record_queue::lead);

      op_dispatch<Op...>::visit(records.acquire(stage),
                                [&]<class Body>([[maybe_unused]] const step_record_of<Body>& record) TGRAPH_INLINE {
                                  if constexpr (streams<Body, step_record_of<Body>>) {
                                    if (copier.enter<Body>()) Body::stream(record, copier);
                                  }
                                });
    }
    copier.finish();
  } else {
    consumer context{{{arguments}}, {&arguments.step.alarm}};
    if (arguments.layout.codebooks.bytes > 0) {
      fill_codebooks(arguments.layout.codebooks, block_threads);
      context.sync();
    }

    wait_for_previous_kernel();
    context.mark();
    TGRAPH_ROLLED
    for (; context.stage != arguments.stages; ++context.stage) {
      context.forget();
      op_dispatch<Op...>::visit(records.acquire(context.stage),
                                [&]<class Body>(const step_record_of<Body>& record) TGRAPH_INLINE {
                                  if (context.enter<Body>()) Body::run(record, context);
                                });
      const int kept = (prologue_op<Op> || ...);  // A projection reads its prologue's record.
      if (context.stage >= kept) records.release(context.stage - kept);
      context.mark(1);
    }
  }
}

}  // namespace tgraph::gpu::detail
