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

/// As halves that are 256 times too small, which the processor can widen.
struct fp8_halves {
  alignas(64) std::uint16_t halves[formats::fp8::block_values];
  float scale;

  TGRAPH_FOLDED explicit fp8_halves(const byte* block) : scale(256 * formats::fp8::scale(block)) {
    std::int8_t codes[formats::fp8::block_values];
    memcpy(codes, formats::fp8::codes(block), sizeof codes);
    for (std::size_t i = 0; i < sizeof codes; ++i) halves[i] = static_cast<std::uint16_t>(codes[i] * 128 & 0xbf80);
  }

  TGRAPH_VECTOR TGRAPH_FOLDED floats from(int column) const {
    return widen<formats::f16>(reinterpret_cast<const byte*>(halves + column));
  }
};

TGRAPH_VECTOR inline float fp8_dot(const byte* block, const float* x, int columns) {
  using formats::fp8;
  floats total = {};
  for (; columns > 0; columns -= fp8::block_values, block += fp8::block_bytes, x += fp8::block_values) {
    prefetch(block, prefetch_distance, fp8::block_bytes);
    const fp8_halves own(block);
    floats sums[2] = {};
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < fp8::block_values / lanes; ++i)
      sums[i % 2] = multiply_add(own.from(lanes * i), load(x + lanes * i), sums[i % 2]);
    total = multiply_add(add(sums[0], sums[1]), repeat(own.scale), total);
  }
  return sum_lanes(total);
}

TGRAPH_VECTOR inline void write_fp8(const weight_rows& /*rows*/, const byte* block, int columns, float* to) {
  using formats::fp8;
  for (; columns > 0; columns -= fp8::block_values, block += fp8::block_bytes, to += fp8::block_values) {
    const fp8_halves own(block);
    for (int i = 0; i < fp8::block_values; i += lanes)
      store(to + i, multiply_add(own.from(i), repeat(own.scale), repeat(0)));
  }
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
  else if constexpr (formats::fp8_format<Format>)
    multiply_float_panels(rows, write_fp8, x, sums);
  else
    multiply_float_panels(rows, write_dequantised, x, sums);
}

template <formats::weight_format Format> constexpr matmul_kernels float_kernels() {
  matmul_kernels made{.float_panels = float_panels<Format>};
  if constexpr (formats::float_format<Format>) made.float_dot = float_dot<Format>;
  if constexpr (formats::fp8_format<Format>) made.float_dot = fp8_dot;
  return made;
}
