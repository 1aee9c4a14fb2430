#pragma once

#include <tgraph/base/portability.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <concepts>

// What a `rowwise` op's `compute` is given.
namespace tgraph::detail {

/// `1 / sqrt(squares / count + epsilon)`. A GPU's exact division and root would be calls on a step's critical path.
TGRAPH_HOST_DEVICE float inverse_root_of_mean(float squares, int count, float epsilon) {
#ifdef __CUDA_ARCH__
  return rsqrtf(__fdividef(squares, static_cast<float>(count)) + epsilon);
#else
  return 1 / sqrtf(squares / static_cast<float>(count) + epsilon);
#endif
}

/// An operand of a `rowwise` op.
template <std::invocable<int, int> Read> struct operand_rows {
  int rows;
  int columns;
  Read read;

  TGRAPH_HOST_DEVICE float operator()(int row, int column) const { return read(row, column); }
};
template <class Read> TGRAPH_HOST_DEVICE operand_rows<Read> make_operand_rows(int rows, int columns, Read read) {
  return {rows, columns, read};
}

/// The result's row, for threads that make it together. A `Team` has an `index`, a `size`, and a `sum` and a `max` of
/// one value from each thread.
template <class Team, std::invocable<int, float> Write> struct result_row {
  Team team;
  int row;
  int columns;
  Write write;

  TGRAPH_HOST_DEVICE float sum(int count, std::invocable<int> auto term) const {
    typename Team::total total = 0;
    in_batches(count, term, [&](int /*index*/, float value) { total += value; });
    return team.sum(static_cast<float>(total));
  }
  TGRAPH_HOST_DEVICE float max(int count, std::invocable<int> auto term) const {
    float top = -INFINITY;
    in_batches(count, term, [&](int /*index*/, float value) { top = fmaxf(top, value); });
    return team.max(top);
  }
  TGRAPH_HOST_DEVICE void fill(std::invocable<int> auto value) const { in_batches(columns, value, write); }
  TGRAPH_HOST_DEVICE void set(int column, float value) const {
    if (team.index == 0) write(column, value);
  }

 private:
  /// Several values are asked for before any is used, so that their reads overlap. All threads make as many rounds,
  /// or a GPU's step kernel would lose its uniform registers.
  TGRAPH_HOST_DEVICE void in_batches(int count, std::invocable<int> auto value,
                                     std::invocable<int, float> auto use) const {
    int done = 0;
    TGRAPH_ROLLED
    for (; done + Team::batch * team.size <= count; done += Team::batch * team.size) {
      const int first = done + team.index;
      float values[Team::batch];
      TGRAPH_UNROLL
      for (int i = 0; i < Team::batch; ++i) values[i] = value(first + i * team.size);
      TGRAPH_UNROLL
      for (int i = 0; i < Team::batch; ++i) use(first + i * team.size, values[i]);
    }
    if constexpr (Team::size > 1) {
      constexpr int few = lesser(Team::batch, 4);
      TGRAPH_ROLLED
      for (; done < count; done += few * team.size) {
        const int first = done + team.index;
        float values[few];
        TGRAPH_UNROLL
        for (int i = 0; i < few; ++i) values[i] = value(lesser(first + i * team.size, count - 1));
        TGRAPH_UNROLL
        for (int i = 0; i < few; ++i)
          if (first + i * team.size < count) use(first + i * team.size, values[i]);
      }
    }
  }
};
template <class Team, class Write>
TGRAPH_HOST_DEVICE result_row<Team, Write> make_result_row(Team team, int row, int columns, Write write) {
  return {team, row, columns, write};
}

struct single_thread {
  using total = double;
  static constexpr int batch = 1;
  static constexpr int index = 0;
  static constexpr int size = 1;

  static TGRAPH_HOST_DEVICE float sum(float value) { return value; }
  static TGRAPH_HOST_DEVICE float max(float value) { return value; }
};

}  // namespace tgraph::detail
