#pragma once

#include <tgraph/formats/floats.hpp>
#include <tgraph/formats/types/fp8.hpp>
#include <tgraph/formats/types/iq1.hpp>
#include <tgraph/formats/types/iq2.hpp>
#include <tgraph/formats/types/iq3.hpp>
#include <tgraph/formats/types/iq4_nl.hpp>
#include <tgraph/formats/types/iq4_xs.hpp>
#include <tgraph/formats/types/mxfp4.hpp>
#include <tgraph/formats/types/nvfp4.hpp>
#include <tgraph/formats/types/q1_0.hpp>
#include <tgraph/formats/types/q2_0.hpp>
#include <tgraph/formats/types/q2_k.hpp>
#include <tgraph/formats/types/q3_k.hpp>
#include <tgraph/formats/types/q4_0.hpp>
#include <tgraph/formats/types/q4_1.hpp>
#include <tgraph/formats/types/q4_k.hpp>
#include <tgraph/formats/types/q5_0.hpp>
#include <tgraph/formats/types/q5_1.hpp>
#include <tgraph/formats/types/q5_k.hpp>
#include <tgraph/formats/types/q6_k.hpp>
#include <tgraph/formats/types/q8_0.hpp>
#include <tgraph/formats/types/tq1_0.hpp>

#include <cstddef>
#include <type_traits>

namespace tgraph::detail::formats {

template <class T>
concept weight_format = compressed_format<T> || float_format<T> || fp8_format<T>;

/// The formats of most files. Hopper's prefill has kernels for these alone, which the others would slow by 5%.
TGRAPH_HOST_DEVICE constexpr bool is_common(format_id id) {
  using enum format_id;
  return id == q4_k || id == q6_k || id == q8_0 || id == f32 || id == q5_k || id == f16 || id == bf16 || id == q4_0 ||
         id == iq4_xs || id == q3_k || id == q2_k || id == q5_0 || id == q5_1 || id == q4_1 || id == iq4_nl ||
         id == mxfp4 || id == fp8;
}

template <weight_format... Format> struct format_list {
  static constexpr bool are_common = (is_common(Format::id) && ...);

  /// Calls `visit(Format{})` for the format with this id. False if there is none.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Visitor> static TGRAPH_HOST_DEVICE bool visit(format_id id, Visitor&& visit) {
    return ((id == Format::id && (visit(Format{}), true)) || ...);
  }

  static TGRAPH_HOST_DEVICE constexpr bool contains(format_id id) { return ((id == Format::id) || ...); }

  template <class Book> static constexpr bool has_codebook = (indexes<Format, Book> || ...);
};

// A program that needs only some formats compiles faster if it defines this for all of its files.
// The commonest come first, as kernels test them in this order. Routers are f32.
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS                                                                                           \
  q4_k, q6_k, q8_0, f32, q5_k, f16, bf16, q4_0, iq4_xs, q3_k, q2_k, q5_0, q5_1, q4_1, iq4_nl, mxfp4, fp8, iq3_s, \
      iq3_xxs, iq2_s, iq2_xs, iq2_xxs, iq1_m, iq1_s, nvfp4, q2_0, q1_0, tq2_0, tq1_0
#endif
#ifdef TGRAPH_OWN_FORMATS
using supported = format_list<TGRAPH_FORMATS, TGRAPH_OWN_FORMATS>;
#else
using supported = format_list<TGRAPH_FORMATS>;
#endif

/// What CUDA's kernels read in a format's place. BF16 becomes F16 at load: see half_range.cuh.
TGRAPH_HOST_DEVICE constexpr format_id tiled_as(format_id id) { return id == format_id::bf16 ? format_id::f16 : id; }

template <weight_format... Kept> constexpr auto tiled_among(format_list<Kept...> kept, format_list<> /*rest*/) {
  return kept;
}
template <weight_format... Kept, weight_format Next, weight_format... Rest>
constexpr auto tiled_among(format_list<Kept...> /*kept*/, format_list<Next, Rest...> /*rest*/) {
  using tiled = std::conditional_t<tiled_as(Next::id) == f16::id, f16, Next>;
  return tiled_among(
      std::conditional_t<(std::same_as<Kept, tiled> || ...), format_list<Kept...>, format_list<Kept..., tiled>>{},
      format_list<Rest...>{});
}
using tiled_formats = decltype(tiled_among(format_list<>{}, supported{}));

/// Value `column` of a row as a file stores it.
template <weight_format Format> TGRAPH_HOST_DEVICE float value_in_row(const byte* row, int column) {
  const byte* block = row + static_cast<std::size_t>(column / Format::block_values) * Format::block_bytes;
  if constexpr (float_format<Format>) {
    return Format::widen(read_unaligned<typename Format::storage>(block));
  } else if constexpr (fp8_format<Format>) {
    return fp8::scale(block) * widen_e4m3(fp8::codes(block)[column % fp8::block_values]);
  } else {
    const int group = column % Format::block_values / 16;
    const auto [scale, offset] = scale_in_block<Format>(block, group);
    const float scaled = scale * Format::level(Format::code(block, group, column % 16));
    return Format::scale_kind::has_offsets ? scaled + offset : scaled;
  }
}

/// A slow and simple decoder, for vectors and embeddings.
TGRAPH_COMPILED_ONCE void decode_row(format_id format, const byte* row, int columns, float* to);

}  // namespace tgraph::detail::formats

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/formats/supported.ipp>
#endif
