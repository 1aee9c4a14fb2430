// A chunk of quantised weights as vectors. It is included once for each instruction set: see instruction_set.hpp.
//
// The instructions multiply unsigned weights by signed inputs. So a reader's codes are `bias` more than the format's
// levels, and at most `largest`.

inline constexpr int vector_columns = 4 * lanes;
inline constexpr int vector_groups = vector_columns / 16;
inline constexpr int top_bits = static_cast<int>(0x80808080);

/// The field of the codes from `column` on, at bit `place` of each byte.
template <class Format, int Start, int Width, int Run>
TGRAPH_VECTOR TGRAPH_FOLDED integers read_field(formats::bit_field<Start, Width, Run> /*field*/,
                                                const chunk_blocks<Format>& chunk, int column, int place) {
  constexpr int in_run = Run * 8 / Width;
  const byte* starts[vector_groups];
  int shifts[vector_groups];
  TGRAPH_IN_REGISTERS
  for (int group = 0; group < vector_groups; ++group) {
    const int index = (column + 16 * group) % Format::block_values;
    starts[group] = chunk.at(column + 16 * group) + Start + index / in_run * Run + index % Run;
    shifts[group] = index % in_run / Run * Width - place;
  }
  const byte* last_run = starts[vector_groups - 2];
  if constexpr (Run == 1) {
    static_assert(Width == 1);
    return load_bits(starts[0], last_run, static_cast<char>(1 << place));
  } else {
    static_assert(Run % 32 == 0 || in_run == 32);
    const integers whole = Run == 16   ? load_doubled(starts[0], last_run)
                           : Run == 32 ? repeat_run(starts[0])
                                       : load_bytes(starts[0]);
    return keep_bits(shift_groups(whole, shifts), ((1 << Width) - 1) << place);
  }
}

template <class Format, int Bias, class Low, class... High>
TGRAPH_VECTOR TGRAPH_FOLDED integers read_fields(formats::codes_in<Bias, Low, High...> /*fields*/,
                                                 const chunk_blocks<Format>& chunk, int column) {
  integers codes = read_field(Low{}, chunk, column, 0);
  ((codes = flip_bits(codes, read_field(High{}, chunk, column, Low::width))), ...);
  return codes;
}

/// For formats whose codes are bit fields, or bytes.
template <class Format> struct direct_reader {
  static constexpr int bias = code_range<Format>().bias;
  static constexpr int largest = code_range<Format>().largest;
  static constexpr bool has_offsets = Format::scale_kind::has_offsets;
  static constexpr int most_bytes = chunk_columns / Format::block_values * Format::block_bytes;

  chunk_blocks<Format> chunk;

  TGRAPH_FOLDED direct_reader(const weight_rows& /*rows*/, const byte* start, int columns) : chunk{start, columns} {}

  TGRAPH_VECTOR TGRAPH_FOLDED auto scales() const { return read_scales(typename Format::scale_kind{}, chunk); }

  TGRAPH_VECTOR TGRAPH_FOLDED integers codes(int column) const {
    if constexpr (Format::bits == 8) {
      return flip_bits(load_runs(chunk.at(column) + 2, chunk.at(column + 32) + 2), repeat_word(top_bits));
    } else if constexpr (Format::has_levels) {
      const __m128i levels =
          _mm_set_epi64x(static_cast<long long>(Format::high_levels), static_cast<long long>(Format::low_levels));
      return look_up(_mm_add_epi8(levels, _mm_set1_epi8(bias)), read_fields(Format{}, chunk, column));
    } else {
      return read_fields(Format{}, chunk, column);
    }
  }
};

/// For formats with a codebook.
template <class Format> struct indexed_reader {
  using levels = codebook_levels<typename Format::codebook>;
  static constexpr int bias = levels::bias;
  static constexpr int largest = 127;
  static constexpr bool has_offsets = false;
  static constexpr int most_bytes = Format::block_bytes;

  const levels& book = levels::shared();
  const byte* block;

  TGRAPH_FOLDED indexed_reader(const weight_rows& /*rows*/, const byte* start, int /*columns*/) : block(start) {}

  TGRAPH_VECTOR TGRAPH_FOLDED auto scales() const { return read_odd_scales<Format>(block); }

  TGRAPH_VECTOR TGRAPH_FOLDED integers codes(int column) const {
    std::uint64_t eighths[vector_columns / 8];
    std::uint64_t flags = 0;
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < vector_columns / 8; ++i) {
      eighths[i] = book.template eighth<Format>(block, column / 8 + i);
      flags |= static_cast<std::uint64_t>(Format::flags(block, column / 8 + i)) << 8 * i;
    }
    const auto* runs = reinterpret_cast<const byte*>(&flags);
    const integers flipped = flip_bits(join_eighths(eighths), load_bits(runs, runs + 4, levels::flipped));
    return keep_bits(add_words(flipped, load_bits(runs, runs + 4, levels::added)), largest);
  }
};

/// For all others.
template <int Bound> struct unpacking_reader {
  static constexpr int bias = Bound;
  static constexpr int largest = 2 * Bound - 1;
  static constexpr bool has_offsets = true;
  static constexpr int most_bytes = 192;

  unpacked_chunk own;

  TGRAPH_FOLDED unpacking_reader(const weight_rows& rows, const byte* start, int columns) {
    rows.unpack(start, columns, own);
  }

  TGRAPH_VECTOR TGRAPH_FOLDED chunk_scales<16> scales() const {
    return {{_mm256_load_ps(own.scales), _mm256_load_ps(own.scales + 8)},
            {_mm256_load_ps(own.offsets), _mm256_load_ps(own.offsets + 8)}};
  }
  TGRAPH_VECTOR TGRAPH_FOLDED integers codes(int column) const {
    return keep_bits(flip_bits(load_bytes(own.codes + column), repeat_word(bias * 0x01010101)), largest);
  }
};

template <class Format> unpacking_reader<level_bound<Format>> choose_reader(Format);
template <directly_read Format> direct_reader<Format> choose_reader(Format);
template <formats::indexed_format Format> indexed_reader<Format> choose_reader(Format);
template <class Format> using reader_of = decltype(choose_reader(Format{}));

template <class Reader> inline constexpr int span_of = decltype(std::declval<Reader>().scales())::span;

/// Their offsets take the bias away again.
template <class Reader> TGRAPH_VECTOR TGRAPH_FOLDED chunk_scales<span_of<Reader>> scales_of(const Reader& reader) {
  chunk_scales<span_of<Reader>> read = reader.scales();
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < read.vectors; ++i) {
    const __m256 less = _mm256_set1_ps(-Reader::bias);
    if constexpr (Reader::bias != 0)
      read.offsets[i] = Reader::has_offsets ? _mm256_fmadd_ps(read.scales[i], less, read.offsets[i])
                                            : _mm256_mul_ps(read.scales[i], less);
  }
  return read;
}
