#pragma once

#include <tgraph/plan/step_row.hpp>
#include <tgraph/sampling/sample_rule.hpp>

#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace tgraph {

/// Where rope puts a token: a place on each of four axes. Text at `p` is at `{p, p, p, 0}`.
using position = std::array<int, 4>;

namespace detail {

/// Each slot's tokens and their positions. The room for them is not touched until it is used, and so costs nothing.
class sequence_texts {
 public:
  sequence_texts(int slots, int context)
      : context_(context),
        sizes_(slots),
        tokens_(std::make_unique_for_overwrite<token[]>(sizes_.size() * context)),
        placements_(std::make_unique_for_overwrite<placement[]>(sizes_.size() * context)) {}

  int length(int slot) const { return sizes_[slot].length; }
  std::span<const token> tokens(int slot) const {
    return {tokens_.get() + start_of(slot), std::size_t{1} * length(slot)};
  }

  /// The first tokens, whose positions are their indexes.
  std::span<const token> plain_tokens(int slot) const { return tokens(slot).first(sizes_[slot].plain); }

  position position_of(int slot, int index) const {
    return index < sizes_[slot].plain ? position{index, index, index, 0} : placements_[start_of(slot) + index].own;
  }

  /// Without `ids` they are embeddings. Without `places` they follow the furthest position so far.
  void append(int slot, std::span<const token> ids, std::size_t count, std::span<const position> places) {
    size& own = sizes_[slot];
    const std::size_t first = start_of(slot) + own.length;
    if (!ids.empty()) std::memmove(&tokens_[first], ids.data(), ids.size_bytes());
    for (std::size_t i = 0; ids.empty() && i < count; ++i) tokens_[first + i] = no_token;
    const bool is_plain = own.plain == own.length;
    int next = is_plain ? own.length : placements_[first - 1].next;
    own.length += static_cast<int>(count);
    if (is_plain && places.empty()) own.plain = own.length;
    for (std::size_t i = 0; own.plain < own.length && i < count; ++i) {
      const position place = places.empty() ? position{next, next, next, 0} : places[i];
      for (const int axis : place) next = greater(next, axis + 1);
      placements_[first + i] = {place, next};
    }
  }

  void replace(int slot, int index, token id) { tokens_[start_of(slot) + index] = id; }

  void shorten(int slot, int length) noexcept { sizes_[slot] = {length, lesser(sizes_[slot].plain, length)}; }

  void copy(int from, int to, int length) noexcept {
    const auto [all, plain] = sizes_[to] = {length, lesser(sizes_[from].plain, length)};
    std::memcpy(tokens_.get() + start_of(to), tokens_.get() + start_of(from), all * sizeof(token));
    std::memcpy(placements_.get() + start_of(to) + plain, placements_.get() + start_of(from) + plain,
                (all - plain) * sizeof(placement));
  }

 private:
  struct size {
    int length = 0;
    int plain = 0;
  };

  struct placement {
    position own;
    int next;  ///< For text that follows.
  };

  std::size_t start_of(int slot) const { return static_cast<std::size_t>(slot) * context_; }

  int context_;
  std::vector<size> sizes_;
  std::unique_ptr<token[]> tokens_;
  std::unique_ptr<placement[]> placements_;
};

}  // namespace detail
}  // namespace tgraph
