#pragma once

#include <tgraph/cuda/rowwise/rowwise.cuh>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/hyper_connections.hpp>

// Ops that sum a few long rows.
namespace tgraph::gpu::detail {

/// A thread for each column, in place of a block for each row.
template <std::derived_from<makes_rows> Op> struct column_body {
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.result.columns, block_threads); }

  /// A column of an operand from the row `first` on, with zeros past its last.
  static TGRAPH_DEVICE auto sources(const record& stage, const warp_context auto& context, int operand, int column,
                                    int first = 0) {
    return [&x = stage.inputs[operand], size = stage.shapes[operand], token = context.token, column, first](int i) {
      return source_in(x, token, (first + i) * size.columns + column, first + i < size.rows && column < size.columns);
    };
  }

  /// The weight of `x[i]` is in lane `first + i * stride`.
  template <int Count> static TGRAPH_DEVICE float mix(loads<float, Count>& x, float weights, int first, int stride) {
    float total = 0;
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) total += __shfl_sync(all_lanes, weights, first + i * stride) * x[i];
    return total;
  }
};

template <operation Op>
  requires std::derived_from<Op, makes_rows> && std::same_as<Op, ops::weighted_sum>
struct body<Op> : column_body<Op> {
  static TGRAPH_DEVICE void run(const record<Op>& stage, block_context auto& context) {
    constexpr int at_once = 4;
    const int rows = stage.shapes[1].rows;
    for_each_element(context, stage.result.columns, [&](int column) {
      float total = 0;
      TGRAPH_ROLLED
      for (int first = 0; first < rows; first += at_once) {
        auto x = read<float, at_once + 1>(context, [&](int i) {
          if (i < at_once) return body::sources(stage, context, 1, column, first)(i);
          return source_in(stage.inputs[0], context.token, first + context.lane, first + context.lane < rows);
        });
        TGRAPH_UNROLL
        for (int i = 0; i < at_once; ++i) total += __shfl_sync(all_lanes, x[at_once], i) * x[i];
      }
      if (column < stage.result.columns) context.write(stage.y, column, total);
    });
  }
};

template <operation Op>
  requires std::derived_from<Op, makes_rows> && std::same_as<Op, ops::write_streams>
struct body<Op> : column_body<Op> {
  static TGRAPH_DEVICE void run(const record<Op>& stage, block_context auto& context) {
    enum { streams, mixes, branch };
    const int count = stage.result.rows;
    for_each_element(context, stage.result.columns, [&](int column) {
      // Lane 4i + j has the weight of stream i for stream j, and lane 16 + j that of the branch.
      const int from = context.lane < 16 ? context.lane >> 2 : count;
      const int to = context.lane & 3;
      auto own = read<float, 1>(context, [&](int /*only*/) {
        return source_in(stage.inputs[mixes], context.token, from * count + to,
                         to < count && (context.lane >= 16 || from < count));
      });
      auto x = read<float, most_streams + 1>(context, [&](int row) {
        return body::sources(stage, context, row < most_streams ? streams : branch, column)(row % most_streams);
      });
      TGRAPH_UNROLL
      for (int row = 0; row < most_streams; ++row) {
        const float total = body::mix(x, own[0], row, most_streams);
        if (row < count && column < stage.result.columns)
          context.write(stage.y, row * stage.result.columns + column, total);
      }
    });
  }
};

/// Each warp works the gates out for itself, a lane for each. Sinkhorn's rounds are slow, so they go to the last block,
/// while the others read the streams.
template <operation Op>
  requires std::derived_from<Op, makes_rows> && std::derived_from<Op, ops::hyper_connection>
struct body<Op> : column_body<Op> {
  using record = detail::record<Op>;

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    const int count = stage.shapes[streams].rows;
    const int lane = context.lane;
    if constexpr (std::same_as<Op, ops::read_streams>) {
      if (32 * (context.warp * context.blocks + context.block) >= stage.result.columns) return;
      const float own = ops::sigmoid::apply(gate(stage, context, lesser(lane, count - 1))) + number(stage, epsilon);
      for_each_element(context, stage.result.columns, [&](int column) {
        auto x = read<float, most_streams>(context, body::sources(stage, context, streams, column));
        const float total = body::mix(x, own, 0, 1);
        if (column < stage.result.columns) context.write(stage.y, column, total);
      });
    } else if (context.block == context.blocks - 1 && context.warp == block_warps - 1) {
      // The lanes are as in `write_streams`.
      const int i = lesser(lane >> 2, count - 1);
      const int j = lesser(lane & 3, count - 1);
      const float raw = gate(stage, context, lane < 16 ? count * (2 + i) + j : count + j);
      const bool exists = (lane >> 2 & 3) < count && (lane & 3) < count;
      const float balanced = balance(stage, raw, exists);
      if (exists && lane < 20)
        context.write(stage.y, (lane < 16 ? i : count) * count + j,
                      lane < 16 ? balanced : 2 * ops::sigmoid::apply(raw));
    }
  }

 private:
  enum { streams, products, squares, scales, bases, norm_epsilon, epsilon, rounds };
  static_assert(most_streams == 4);

  static TGRAPH_DEVICE float number(const record& stage, int operand, int index = 0) {
    return __ldg(stage.inputs[operand].data + index);
  }

  static TGRAPH_DEVICE float gate(const record& stage, const warp_context auto& context, int index) {
    constexpr int most = Op::most_pieces;
    const int pieces = stage.shapes[products].rows;
    const float scale = number(stage, scales, index);
    const float base = number(stage, bases, index);
    const float least = number(stage, norm_epsilon);
    auto x = read<float, most + 1>(context, [&](int i) {
      if (i < most) return body::sources(stage, context, products, index)(i);
      return source_in(stage.inputs[squares], context.token, context.lane % most, context.lane % most < pieces);
    });
    float product = 0;
    TGRAPH_UNROLL
    for (int i = 0; i < most; ++i) product += x[i];
    return product * inverse_root_of_mean(warp_sum<1, most / 2>(x[most]), pieces, least) * scale + base;
  }

  static TGRAPH_DEVICE float balance(const record& stage, float raw, bool exists) {
    const float least = number(stage, epsilon);
    const int count = uniform(static_cast<int>(number(stage, rounds)));
    float own = __expf(raw - warp_max<1, 2>(raw));
    own = exists ? own : 0;
    own *= reciprocal(warp_sum<1, 2>(own));
    own = exists ? own + least : 0;
    const auto divided = [&](float total) { return exists ? own * reciprocal(total + least) : 0; };
    own = divided(warp_sum<4, 8>(own));
    TGRAPH_ROLLED
    for (int round = 1; round < count; ++round) {
      own = divided(warp_sum<1, 2>(own));
      own = divided(warp_sum<4, 8>(own));
    }
    return own;
  }
};

}  // namespace tgraph::gpu::detail
