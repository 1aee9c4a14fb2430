#pragma once

#include <tgraph/cpu/vectors/instruction_set.hpp>
#include <tgraph/formats/codebook.hpp>

#include <cstdint>
#include <type_traits>

namespace tgraph::cpu::detail {

/// A codebook's levels as bytes, each `bias` too large, so that a lookup serves a whole entry.
template <class Codebook> class codebook_levels {
 public:
  static constexpr int bias = 64;

  /// A flag negates a level or shifts it. Either way, its byte becomes `((byte ^ flipped) + added) % 128`.
  static constexpr int shift = [] {
    if constexpr (requires { Codebook::all_levels; }) {
      const auto plain = static_cast<std::int8_t>(Codebook::all_levels & 255);
      const auto flagged = static_cast<std::int8_t>(Codebook::all_levels >> 32 & 255);
      if (flagged != -plain) return flagged - plain;
    }
    return 0;
  }();
  static constexpr int flipped = shift == 0 ? 127 : 0;
  static constexpr int added = shift == 0 ? 1 : shift & 127;

  static const codebook_levels& shared() {
    static const codebook_levels book;
    return book;
  }

  /// Eight values of a block, before their flags.
  template <formats::indexes<Codebook> Format> TGRAPH_FOLDED std::uint64_t eighth(const byte* block, int which) const {
    if constexpr (Codebook::entry_values == 8) return levels_[Format::index(block, which)];
    return levels_[Format::index(block, 2 * which)] | std::uint64_t{levels_[Format::index(block, 2 * which + 1)]} << 32;
  }

 private:
  using entry = std::conditional_t<Codebook::entry_values == 8, std::uint64_t, std::uint32_t>;

  __attribute__((noinline)) codebook_levels() noexcept {
    for (int index = 0; index < Codebook::size; ++index)
      for (int i = 0; i < Codebook::entry_values; ++i)
        levels_[index] |= static_cast<entry>(bias + Codebook::level(Codebook::entries()[index], i, false)) << 8 * i;
  }

  entry levels_[Codebook::size] = {};
};

}  // namespace tgraph::cpu::detail
