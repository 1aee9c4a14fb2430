#pragma once

#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/rowwise.hpp>

// Manifold-constrained hyper-connections: a layer's input is several streams, which each branch reads and mixes by
// gates that depend on the token.
namespace tgraph {

inline constexpr int most_streams = 4;

namespace ops {

/// The mean of the squares of each row.
struct mean_square : rowwise, detail::reads_own_rows {
  static constexpr const char* name = "mean_square";
  using signature = tensor(tensor x);

  static shape result(const operand& x) { return {1, x.shape.rows}; }

  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x) {
    y.set(0, y.sum(x.columns, [&](int i) { return x(y.row, i) * x(y.row, i); }) / x.columns);
  }
};

/// What the two ends of a connection share. Their gates are `scales * (fn rms(all streams)) + bases`. That product is
/// long and narrow, so it comes in pieces, which many blocks can make: a row of `products` and of `squares` for each.
struct hyper_connection : rowwise {
  static constexpr int most_pieces = 8;

  static void check(const operand& streams, const operand& products, const operand& squares, const operand& scales,
                    const operand& bases, int gates) {
    require(streams.shape.rows <= most_streams, "there are ", streams.shape.rows, " streams, but at most ",
            most_streams, " are supported");
    require(products.shape.rows <= most_pieces && squares.shape == shape{1, products.shape.rows}, products.name,
            " and ", squares.name, " should have a row for each of at most ", most_pieces, " pieces");
    for (const operand* each : {&products, &scales, &bases})
      require(each->shape.columns >= gates, each->name, " has ", each->shape.columns, " values, but ",
              streams.shape.rows, " streams need ", gates);
  }

  static TGRAPH_HOST_DEVICE float gate(int index, auto products, auto squares, auto scales, auto bases,
                                       auto norm_epsilon) {
    float product = 0;
    float square = 0;
    for (int piece = 0; piece < products.rows; ++piece) {
      product += products(piece, index);
      square += squares(piece, 0);
    }
    return product * detail::inverse_root_of_mean(square, products.rows, norm_epsilon(0, 0)) * scales(0, index) +
           bases(0, index);
  }
};

/// The input of a branch: `sum((sigmoid(gate[i]) + epsilon) * streams[i])`.
struct read_streams : hyper_connection {
  static constexpr const char* name = "read_streams";
  using signature = tensor(tensor streams, tensor products, tensor squares, vector scales, vector bases,
                           number norm_epsilon, number epsilon);

  static shape result(const operand& streams, const operand& products, const operand& squares, const operand& scales,
                      const operand& bases, const operand& /*norm_epsilon*/, const operand& /*epsilon*/) {
    check(streams, products, squares, scales, bases, streams.shape.rows);
    return {streams.shape.columns};
  }

  static TGRAPH_HOST_DEVICE void compute(auto& y, auto streams, auto products, auto squares, auto scales, auto bases,
                                         auto norm_epsilon, auto epsilon) {
    float weights[most_streams] = {};
    for (int i = 0; i < streams.rows; ++i)
      weights[i] = sigmoid::apply(gate(i, products, squares, scales, bases, norm_epsilon)) + epsilon(0, 0);
    y.fill([&](int column) {
      float total = 0;
      for (int i = 0; i < streams.rows; ++i) total += weights[i] * streams(i, column);
      return total;
    });
  }
};

/// How a branch's end mixes `C` streams, from the gates after the first `C`. Sinkhorn's rounds make the last `C * C` of
/// those a matrix whose rows and columns each add up to 1. One more row has `2 sigmoid(gate[C + j])`, for the branch.
struct stream_mixes : hyper_connection {
  static constexpr const char* name = "stream_mixes";
  using signature = tensor(tensor streams, tensor products, tensor squares, vector scales, vector bases,
                           number norm_epsilon, number epsilon, number rounds);

  static shape result(const operand& streams, const operand& products, const operand& squares, const operand& scales,
                      const operand& bases, const operand& /*norm_epsilon*/, const operand& /*epsilon*/,
                      const operand& rounds) {
    const int count = streams.shape.rows;
    check(streams, products, squares, scales, bases, count * (2 + count));
    rounds.whole_number(1, 1000);
    return {count, count + 1};
  }

  template <std::invocable<int, int> Rows>
  static TGRAPH_HOST_DEVICE void compute(auto& y, Rows streams, Rows products, Rows squares, Rows scales, Rows bases,
                                         Rows norm_epsilon, Rows epsilon, Rows rounds) {
    const int count = streams.rows;
    float gates[most_streams * (2 + most_streams)] = {};
    for (int i = count; i < count * (2 + count); ++i)
      gates[i] = gate(i, products, squares, scales, bases, norm_epsilon);
    float* mix = gates + 2 * count;
    balance(mix, count, static_cast<int>(rounds(0, 0)), epsilon(0, 0));
    y.fill([&](int j) { return y.row < count ? mix[y.row * count + j] : 2 * sigmoid::apply(gates[count + j]); });
  }

 private:
  static TGRAPH_HOST_DEVICE void balance(float* mix, int count, int rounds, float epsilon) {
    for (float* row = mix; row < mix + count * count; row += count) {
      float top = row[0];
      for (int j = 0; j < count; ++j) top = fmaxf(top, row[j]);
      for (int j = 0; j < count; ++j) row[j] = expf(row[j] - top);
      normalise(row, count, 1, 0);
      for (int j = 0; j < count; ++j) row[j] += epsilon;
    }
    for (int round = 0; round < rounds; ++round) {
      for (int i = 0; i < count && round > 0; ++i) normalise(mix + i * count, count, 1, epsilon);
      for (int j = 0; j < count; ++j) normalise(mix + j, count, count, epsilon);
    }
  }

  static TGRAPH_HOST_DEVICE void normalise(float* line, int count, int stride, float epsilon) {
    float total = 0;
    for (int i = 0; i < count; ++i) total += line[i * stride];
    for (int i = 0; i < count; ++i) line[i * stride] /= total + epsilon;
  }
};

/// The streams after a branch: `y[j] = sum(mixes[i][j] * streams[i]) + mixes[C][j] * branch`.
struct write_streams : rowwise {
  static constexpr const char* name = "write_streams";
  using signature = tensor(tensor streams, tensor mixes, tensor branch);

  static shape result(const operand& streams, const operand& mixes, const operand& branch) {
    const auto [width, count] = streams.shape;
    require(count <= most_streams && mixes.shape == shape{count, count + 1}, mixes.name, " does not mix ", count,
            " streams and a branch");
    require(branch.shape == shape{width}, branch.name, " has ", branch.shape.size(), " values, but a stream has ",
            width);
    return streams.shape;
  }

  static TGRAPH_HOST_DEVICE void compute(auto& y, auto streams, auto mixes, auto branch) {
    y.fill([&](int column) {
      float total = mixes(streams.rows, y.row) * branch(0, column);
      for (int i = 0; i < streams.rows; ++i) total += mixes(i, y.row) * streams(i, column);
      return total;
    });
  }
};

}  // namespace ops

inline constexpr function<ops::mean_square> mean_square;
inline constexpr function<ops::read_streams> read_streams;
inline constexpr function<ops::stream_mixes> stream_mixes;
inline constexpr function<ops::write_streams> write_streams;

}  // namespace tgraph
