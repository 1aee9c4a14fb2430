// Products in 8-bit integers. It is included once for each instruction set: see instruction_set.hpp.

#include <tgraph/cpu/matmul/chunk_readers.ipp>

/// Four products in each word, for codes up to `Largest`.
template <int Largest> TGRAPH_VECTOR TGRAPH_FOLDED integers multiply_codes(integers codes, integers x) {
  if constexpr (has_vnni || Largest <= 128) return add_products(repeat_word(0), codes, x);
  return add_products(add_products(repeat_word(0), keep_bits(codes, 127), x), keep_bits(codes, 128), x);
}

template <class Reader> struct running_dot {
  static constexpr int span = span_of<Reader>;

  floats products[2];
  __m256 offsets;

  TGRAPH_VECTOR TGRAPH_FOLDED void add_chunk(const Reader& weights, const coded_chunk& x, int columns) {
    chunk_scales<span> both = scales_of(weights);
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < both.vectors; ++i) {
      both.scales[i] = _mm256_mul_ps(both.scales[i], _mm256_load_ps(x.spans<span>().scales + 8 * i));
      offsets = _mm256_fmadd_ps(both.offsets[i], _mm256_load_ps(x.spans<span>().sums + 8 * i), offsets);
    }
    TGRAPH_IN_REGISTERS
    for (int column = 0; column < chunk_columns; column += vector_columns) {
      if (column >= columns) break;
      int places[vector_groups];
      TGRAPH_IN_REGISTERS
      for (int group = 0; group < vector_groups; ++group) places[group] = (column + 16 * group) / span % 8;
      const integers sums = multiply_codes<Reader::largest>(weights.codes(column), load_bytes(x.codes + column));
      floats& total = products[column / vector_columns % 2];
      total = multiply_add(to_floats(sums), spread_scales(both.scales[column / span / 8], places), total);
    }
  }
};

template <class Reader>
TGRAPH_VECTOR float coded_dot(const weight_rows& rows, int row, const coded_inputs& x, int token) {
  running_dot<Reader> sum{};
  const byte* weights = rows.at(row, 0);
  const coded_chunk* own = &x.at(token, 0);
  int left = rows.columns;
  for (; left >= chunk_columns; left -= chunk_columns, weights += rows.chunk_bytes, own += x.tokens) {
    prefetch(weights, prefetch_distance, Reader::most_bytes);
    sum.add_chunk(Reader(rows, weights, chunk_columns), *own, chunk_columns);
  }
  if (left > 0) {
    prefetch(weights, prefetch_distance, Reader::most_bytes);
    sum.add_chunk(Reader(rows, weights, left), *own, left);
  }
  return sum_lanes(add(sum.products[0], sum.products[1])) + sum_8_lanes(sum.offsets);
}

/// Its words are four codes each, then the scales, then the offsets.
template <int Span> inline constexpr int coded_words = chunk_columns / 4 + 2 * chunk_columns / Span;

template <class Reader> TGRAPH_VECTOR TGRAPH_FOLDED void write_chunk(const Reader& weights, float* to) {
  TGRAPH_IN_REGISTERS
  for (int column = 0; column < chunk_columns; column += vector_columns)
    store_bytes(to + column / 4, weights.codes(column));
  const auto both = scales_of(weights);
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < both.vectors; ++i) {
    _mm256_storeu_ps(to + chunk_columns / 4 + 8 * i, both.scales[i]);
    _mm256_storeu_ps(to + chunk_columns / 4 + 8 * (both.vectors + i), both.offsets[i]);
  }
}

template <class Reader>
TGRAPH_VECTOR void write_codes(const weight_rows& rows, const byte* chunk, int columns, float* to) {
  if (columns == chunk_columns) return write_chunk(Reader(rows, chunk, chunk_columns), to);
  write_chunk(Reader(rows, chunk, columns), to);
}

/// Without VNNI, `Depth` words' products are summed in 16 bits before they are widened.
template <int Span, int Depth, int Tokens>
TGRAPH_VECTOR void add_coded_panel(const panel_word* weights, const coded_chunk* x, int columns,
                                   float* __restrict sums) {
  for (int span = 0; span < columns / Span; ++span) {
    prefetch(x + Tokens, span * Tokens * 2 * Span, Tokens * 2 * Span);
    integers totals[2 * Tokens] = {};
    integers pairs[2 * Tokens] = {};
    TGRAPH_IN_REGISTERS
    for (int step = 0; step < Span / 4; ++step) {
      const int word = span * (Span / 4) + step;
      const integers codes[] = {load_bytes(weights[word]), load_bytes(weights[word] + lanes)};
      TGRAPH_IN_REGISTERS
      for (int i = 0; i < 2 * Tokens; ++i) {
        const integers inputs = repeat_word(read_unaligned<int>(x[i / 2].codes + 4 * word));
        if constexpr (has_vnni) {
          totals[i] = add_products(totals[i], codes[i % 2], inputs);
        } else {
          const integers more = multiply_pairs(codes[i % 2], inputs);
          pairs[i] = step % Depth == 0 ? more : add_pairs(pairs[i], more);
          if (step % Depth == Depth - 1) totals[i] = add_words(totals[i], widen_pairs(pairs[i]));
        }
      }
    }
    const float* scales = weights[chunk_columns / 4 + span];
    const float* offsets = weights[chunk_columns / 4 + chunk_columns / Span + span];
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < 2 * Tokens; ++i) {
      const coded_chunk::span_facts<Span>& facts = x[i / 2].spans<Span>();
      const int half = i % 2 * lanes;
      float* own = sums + i / 2 * weight_rows::most + half;
      const floats shifted = multiply_add(load(offsets + half), repeat(facts.sums[span]), load(own));
      store(own,
            multiply_add(multiply(to_floats(totals[i]), load(scales + half)), repeat(facts.scales[span]), shifted));
    }
  }
}

template <int Span, int Depth>
TGRAPH_VECTOR __attribute__((noinline)) void multiply_coded_panels(const weight_rows& rows, chunk_writer write,
                                                                   const coded_inputs& x, float* sums) {
  constexpr int together = tokens_in_registers;
  panel<coded_words<Span>> weights;
  for (int column = 0; column < rows.columns; column += chunk_columns)
    for (int row = 0; row < rows.count; row += weights.rows) {
      const int count = rows.columns_from(column);
      weights.fill(rows, row, column, write, coded_words<Span>);
      int token = 0;
      for (; token + together <= x.tokens; token += together)
        add_coded_panel<Span, Depth, together>(weights.words, &x.at(token, column), count,
                                               sums + token * rows.most + row);
      for (; token < x.tokens; ++token)
        add_coded_panel<Span, Depth, 1>(weights.words, &x.at(token, column), count, sums + token * rows.most + row);
    }
}

/// How many sums of two products fit 16 bits, up to all of a span's.
template <class Reader>
inline constexpr int depth_of = has_vnni ? 1 : lesser<int>(span_of<Reader> / 4, std::bit_floor(128U / Reader::largest));

template <class Reader> TGRAPH_VECTOR void coded_panels(const weight_rows& rows, const coded_inputs& x, float* sums) {
  multiply_coded_panels<span_of<Reader>, depth_of<Reader>>(rows, write_codes<Reader>, x, sums);
}

template <formats::weight_format Format> constexpr matmul_kernels kernels_of() {
  matmul_kernels made = float_kernels<Format>();
  if constexpr (formats::compressed_format<Format>) {
    using reader = reader_of<Format>;
    made.coded_dot = coded_dot<reader>;
    // Without VNNI, wide codes would take more instructions than floats do.
    if constexpr (depth_of<reader> > 0) made.coded_panels = coded_panels<reader>;
  }
  return made;
}
