// Products in floating point. It is included once for each instruction set: see instruction_set.hpp.

template <formats::float_format Format> TGRAPH_VECTOR float float_dot(const byte* row, const float* x, int columns) {
  floats totals[4] = {};
  int done = 0;
  for (; done + 4 * lanes <= columns; done += 4 * lanes) {
    prefetch(row + done * Format::block_bytes, prefetch_distance, 4 * lanes * Format::block_bytes);
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < 4; ++i)
      totals[i] = multiply_add(widen<Format>(row + (done + lanes * i) * Format::block_bytes),
                               load(x + done + lanes * i), totals[i]);
  }
  for (; done + lanes <= columns; done += lanes)
    totals[0] = multiply_add(widen<Format>(row + done * Format::block_bytes), load(x + done), totals[0]);
  float total = sum_lanes(add(add(totals[0], totals[1]), add(totals[2], totals[3])));
  for (; done < columns; ++done) total += formats::value_in_row<Format>(row, done) * x[done];
  return total;
}

TGRAPH_VECTOR inline void quantise(const float* values, coded_chunk& to) { to.quantise(values); }

/// Writes a chunk of a row as words of 32 bits.
using chunk_writer = void (*)(const weight_rows& rows, const byte* chunk, int columns, float* to);

/// One word of each of a panel's rows.
using panel_word = float[2 * lanes];

/// A chunk of two vectors' worth of rows, word after word. Decoding it once pays when several tokens pass through it.
template <int Words> struct alignas(64) panel {
  static constexpr int rows = 2 * lanes;

  panel_word words[Words];

  TGRAPH_VECTOR void fill(const weight_rows& from, int first_row, int column, chunk_writer write, int count) {
    alignas(64) float written[lanes][Words];
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < lanes; ++i) {
        const byte* chunk = from.at(lesser(first_row + half * lanes + i, from.count - 1), column);
        prefetch(chunk, from.chunk_bytes, from.chunk_bytes + 63);
        write(from, chunk, from.columns_from(column), written[i]);
      }
      for (int word = 0; word < count; word += lanes) {
        floats square[lanes];
        TGRAPH_IN_REGISTERS
        for (int i = 0; i < lanes; ++i) square[i] = load(written[i] + word);
        transpose(square);
        TGRAPH_IN_REGISTERS
        for (int i = 0; i < lanes; ++i) store(words[word + i] + half * lanes, square[i]);
      }
    }
  }
};

template <formats::float_format Format>
TGRAPH_VECTOR void write_floats(const weight_rows& /*rows*/, const byte* chunk, int columns, float* to) {
  int done = 0;
  for (; done + lanes <= columns; done += lanes) store(to + done, widen<Format>(chunk + done * Format::block_bytes));
  for (; done % lanes != 0 || done < columns; ++done)
    to[done] = done < columns ? formats::value_in_row<Format>(chunk, done) : 0;
}

TGRAPH_VECTOR inline void write_dequantised(const weight_rows& rows, const byte* chunk, int columns,
                                            float* __restrict to) {
  unpacked_chunk own;
  rows.unpack(chunk, columns, own);
  for (int group = 0; group < columns / 16; ++group)
    for (int i = 16 * group; i < 16 * group + 16; ++i) to[i] = own.scales[group] * own.codes[i] + own.offsets[group];
}

template <int Tokens>
TGRAPH_VECTOR void add_float_panel(const panel<chunk_columns>& weights, const float* x, std::size_t stride, int columns,
                                   float* sums) {
  floats totals[2 * Tokens] = {};
  for (int column = 0; column < columns; ++column) {
    const floats own[] = {load(weights.words[column]), load(weights.words[column] + lanes)};
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < 2 * Tokens; ++i)
      totals[i] = multiply_add(own[i % 2], repeat(x[i / 2 * stride + column]), totals[i]);
  }
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < 2 * Tokens; ++i) {
    float* own = sums + i / 2 * weight_rows::most + i % 2 * lanes;
    store(own, add(load(own), totals[i]));
  }
}

TGRAPH_VECTOR inline void multiply_float_panels(const weight_rows& rows, chunk_writer write, const float_inputs& x,
                                                float* sums) {
  constexpr int together = 6;  // Their sums fill 12 registers.
  panel<chunk_columns> weights;
  for (int column = 0; column < rows.columns; column += chunk_columns)
    for (int row = 0; row < rows.count; row += weights.rows) {
      const int count = rows.columns_from(column);
      weights.fill(rows, row, column, write, count);
      int token = 0;
      for (; token + together <= x.tokens; token += together)
        add_float_panel<together>(weights, x.at(token, column), x.stride, count, sums + token * rows.most + row);
      for (; token < x.tokens; ++token)
        add_float_panel<1>(weights, x.at(token, column), x.stride, count, sums + token * rows.most + row);
    }
}

template <formats::weight_format Format>
TGRAPH_VECTOR void float_panels(const weight_rows& rows, const float_inputs& x, float* sums) {
  if constexpr (formats::float_format<Format>)
    multiply_float_panels(rows, write_floats<Format>, x, sums);
  else
    multiply_float_panels(rows, write_dequantised, x, sums);
}

template <formats::weight_format Format> constexpr matmul_kernels float_kernels() {
  matmul_kernels made{.float_panels = float_panels<Format>};
  if constexpr (formats::float_format<Format>) made.float_dot = float_dot<Format>;
  return made;
}
