#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>

#include <concepts>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Where a tensor's bytes are among the ranks. It is a number of runs, each of which is cut at the same places, and a
/// rank keeps its piece of every run, one after another.
struct split_tensor {
  std::size_t runs;
  std::vector<std::size_t> bounds;  ///< Bytes into a run, from 0 to its size.

  std::size_t bytes() const { return runs * bounds.back(); }
  std::size_t bytes_of(std::size_t rank) const { return runs * (bounds[rank + 1] - bounds[rank]); }

  /// Copies the whole tensor's bytes from `first` on, out of the ranks' slices.
  void read(std::span<const std::span<byte>> slices, std::size_t first, std::span<byte> to) const {
    for_each_piece(slices, first, to.size(),
                   [&](byte* piece, std::size_t done, std::size_t count) { std::memcpy(&to[done], piece, count); });
  }

  /// The reverse. A slice may be left empty, and is then skipped.
  void write(std::span<const std::span<byte>> slices, std::size_t first, std::span<const byte> from) const {
    for_each_piece(slices, first, from.size(),
                   [&](byte* piece, std::size_t done, std::size_t count) { std::memcpy(piece, &from[done], count); });
  }

 private:
  void for_each_piece(std::span<const std::span<byte>> slices, std::size_t first, std::size_t count,
                      std::invocable<byte*, std::size_t, std::size_t> auto visit) const {
    require(first <= bytes() && count <= bytes() - first, count, " bytes from ", first, " do not lie in a tensor of ",
            bytes());
    for (std::size_t done = 0; done < count;) {
      const std::size_t run = (first + done) / bounds.back();
      const std::size_t offset = (first + done) % bounds.back();
      std::size_t rank = 0;
      while (bounds[rank + 1] <= offset) ++rank;
      const std::size_t length = lesser(count - done, bounds[rank + 1] - offset);
      if (!slices[rank].empty())
        visit(&slices[rank][run * (bounds[rank + 1] - bounds[rank]) + offset - bounds[rank]], done, length);
      done += length;
    }
  }
};

}  // namespace tgraph::detail
