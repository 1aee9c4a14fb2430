#pragma once

#include <tgraph/cuda/device/warp.cuh>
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

  /// The first `threads` of a block call it, and then meet at a barrier.
  TGRAPH_DEVICE void fill(int threads) const {
    if (bytes == 0) return;
    all_codebooks::for_each([&]<class Book>(Book, int place) TGRAPH_INLINE {
      if constexpr (formats::supported::has_codebook<Book>)
        fill(Book::entries(), all_codebooks::bytes<Book> / 4, starts[place], copies[place], threads);
    });
  }

 private:
  static TGRAPH_DEVICE void fill(const void* entries, int words, word start, word copies, int threads) {
    TGRAPH_ROLLED
    for (int index = threadIdx.x; copies > 0 && index < words; index += threads) {
      const word entry = __ldg(static_cast<const word*>(entries) + index);
      TGRAPH_ROLLED
      for (word copy = index; copy < index + copies; ++copy)  // Each thread starts in another bank.
        at<word>(shared_memory(), start + 4 * (index * copies + (copy & (copies - 1)))) = entry;
    }
  }
};

/// A lane's way into the book of a format, if that has one.
template <formats::weight_format Format> struct codebook_reader {
  TGRAPH_DEVICE codebook_reader(const codebook_layout& /*books*/, int /*lane*/) {}
};

template <formats::indexed_format Format> class codebook_reader<Format> {
 public:
  TGRAPH_DEVICE codebook_reader(const codebook_layout& books, int lane) {
    constexpr int place = all_codebooks::place<book>;
    const word copies = book::entry_values == 4 ? books.copies[place] : 1;
    start_ = shared_address(shared_memory()) + books.starts[place] + 4 * (lane & (copies - 1));
    strides_ = copies * sizeof(typename book::entry_type) * 0x01000001;
  }

  /// The entry whose index is byte `i` of `lows` and of `tops`. One dp2a joins them and makes the address.
  TGRAPH_DEVICE word operator()(word lows, word tops, int i) const {
    const word pairs = __byte_perm(lows, tops, i < 2 ? 0x5140 : 0x7362);
    const word address = i % 2 == 0 ? __dp2a_lo(strides_, pairs, start_) : __dp2a_hi(strides_, pairs, start_);
    return *static_cast<const typename book::entry_type*>(__cvta_shared_to_generic(address));
  }

 private:
  using book = typename Format::codebook;

  word start_;
  word strides_;  ///< In bytes, of an index's low byte and of its top.
};

}  // namespace tgraph::gpu::detail
