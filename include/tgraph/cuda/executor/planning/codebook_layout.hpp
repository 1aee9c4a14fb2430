#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/formats/supported.hpp>

#include <initializer_list>

// The codebooks that a kernel's weights index are kept in its shared memory.
namespace tgraph::gpu::detail {

template <class... Book> struct codebook_list {
  static constexpr int count = sizeof...(Book);
  template <class One> static constexpr int place = first_place<One, Book...>();
  template <class One> static constexpr int bytes = One::size * sizeof(typename One::entry_type);

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  static TGRAPH_HOST_DEVICE void for_each(auto visit) { (visit(Book{}, place<Book>), ...); }
};

using all_codebooks = codebook_list<formats::codebooks::iq1, formats::codebooks::iq2_xxs, formats::codebooks::iq2_xs,
                                    formats::codebooks::iq2_s, formats::codebooks::iq3_xxs, formats::codebooks::iq3_s>;

struct codebook_set {
  byte members = 0;

  void add(codebook_set others) { members |= others.members; }
  void add(format_id format) {
    formats::supported::visit(format, [this]<class Format>(Format) {
      if constexpr (formats::indexed_format<Format>) members |= 1 << all_codebooks::place<typename Format::codebook>;
    });
  }
};

/// Lanes look entries up at random, so they meet in the banks, 3.5 deep. Books of four values, which need the most
/// lookups, can therefore have each entry's copies side by side, for different lanes. With 32 no lanes meet.
struct codebook_layout {
  /// All of them, once each.
  static constexpr int most_single_bytes = 10752;

  word starts[all_codebooks::count] = {};  ///< Bytes into shared memory.
  word copies[all_codebooks::count] = {};  ///< A power of two, or 0 for a book that is not there.
  int bytes = 0;

  codebook_layout() = default;

  /// They end at `end`, with as many copies as fit into `room`, but at least one.
  codebook_layout(codebook_set wanted, int end, int room = 0) {
    for (const int most_copies : {32, 16, 1}) {  // Fewer than 16 hardly help.
      bytes = 0;
      all_codebooks::for_each([&]<class Book>(Book, int place) {
        copies[place] = (wanted.members >> place & 1) * (Book::entry_values == 4 ? most_copies : 1);
        bytes += static_cast<int>(copies[place]) * all_codebooks::bytes<Book>;
        starts[place] = end - bytes;
      });
      if (bytes <= room) break;
    }
  }

  static int single_bytes(codebook_set wanted) { return codebook_layout(wanted, 0).bytes; }
};

}  // namespace tgraph::gpu::detail
