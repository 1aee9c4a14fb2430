#pragma once

#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/cuda/executor/planning/codebook_layout.hpp>

namespace tgraph::gpu::detail {

TGRAPH_DEVICE void fill_codebook(const void* entries, int words, word start, word copies, int threads) {
  TGRAPH_ROLLED
  for (int index = threadIdx.x; copies > 0 && index < words; index += threads) {
    const word entry = __ldg(static_cast<const word*>(entries) + index);
    TGRAPH_ROLLED
    for (word copy = index; copy < index + copies; ++copy)  // Each thread starts in another bank.
      at<word>(shared_memory(), start + 4 * (index * copies + (copy & (copies - 1)))) = entry;
  }
}

/// The first `threads` of a block call it, and then meet at a barrier.
TGRAPH_DEVICE void fill_codebooks(const codebook_layout& books, int threads) {
  if (books.bytes == 0) return;
  all_codebooks::for_each([&]<class Book>(Book, int place) TGRAPH_INLINE {
    if constexpr (formats::supported::has_codebook<Book>)
      fill_codebook(Book::entries(), all_codebooks::bytes<Book> / 4, books.starts[place], books.copies[place], threads);
  });
}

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
