#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/error.hpp>

#include <array>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

namespace tgraph {

/// Where rope puts a token: a place on each of four axes. Text at `p` is at `{p, p, p, 0}`.
using position = std::array<int, 4>;

namespace detail {

/// Every sequence's tokens, and which cache pages it has.
///
/// A sequence that goes back further than its windows and states allow, or that changes its rope factors, keeps its
/// tokens but loses its cache, and the next feed computes them again.
class sequence_table {
 public:
  explicit sequence_table(backend& back_end)
      : backend_(&back_end),
        context_(back_end.report.model.context),
        pages_each_(divide_up(context_, page_positions)),
        slots_(back_end.report.model.sequences),
        tokens_(slots_.size() * context_),
        positions_(tokens_.size()),
        page_tables_(slots_.size() * pages_each_),
        free_pages_(page_tables_.size()),
        free_count_(static_cast<int>(free_pages_.size())) {
    for (int i = 0; i < free_count_; ++i) free_pages_[i] = free_count_ - 1 - i;
  }

  int open() {
    for (slot_state& state : slots_)
      if (!std::exchange(state.is_open, true)) return static_cast<int>(&state - slots_.data());
    fail("all ", slots_.size(), " sequences are in use; destroy one, or raise options::sequences");
  }

  void close(int slot) noexcept {
    shorten(slot, 0);
    slots_[slot] = {};
  }

  int length(int slot) const { return slots_[slot].length; }
  int cached(int slot) const { return slots_[slot].cached; }
  std::span<const token> tokens(int slot) const { return std::span(tokens_).subspan(start_of(slot), length(slot)); }

  /// Without `ids` they are embeddings. Without `places` they follow the furthest position so far.
  void append(int slot, std::span<const token> ids, std::size_t count, std::span<const position> places) {
    const std::size_t first = start_of(slot) + length(slot);
    if (!ids.empty()) std::memmove(&tokens_[first], ids.data(), ids.size_bytes());
    int next = length(slot) == 0 ? 0 : positions_[first - 1].next;
    for (std::size_t i = 0; i < count; ++i) {
      if (ids.empty()) tokens_[first + i] = no_token;
      const position place = places.empty() ? position{next, next, next, 0} : places[i];
      for (const int axis : place) next = greater(next, axis + 1);
      positions_[first + i] = {place, next};
    }
    slots_[slot].length += static_cast<int>(count);
    choose_rope_factors(slot);
  }

  /// How many tokens a sequence that was just fed can gain before it is computed again with other rope factors.
  int room_with_same_rope(int slot) const { return slots_[slot].is_long ? context_ : short_limit() - length(slot); }

  void replace_last(int slot, token id) { tokens_[start_of(slot) + length(slot) - 1] = id; }

  step_row row(int slot, int index) const {
    const position& place = positions_[start_of(slot) + index].own;
    return {.token = tokens_[start_of(slot) + index],
            .sequence = slot,
            .index = index,
            .positions = {place[0], place[1], place[2], place[3]},
            .is_long = slots_[slot].is_long};
  }

  /// Counts one more token as cached.
  void take_cell(int slot) {
    slot_state& state = slots_[slot];
    if (state.cached % page_positions == 0) {
      const int entry = slot * pages_each_ + state.cached / page_positions;
      backend_->map_page(entry, free_pages_[free_count_ - 1]);
      page_tables_[entry] = free_pages_[--free_count_];
    }
    state.furthest = greater(state.furthest, ++state.cached);
  }

  void truncate(int slot, int wanted) {
    require(wanted >= 0 && wanted <= length(slot), "cannot truncate a sequence of ", length(slot), " tokens to ",
            wanted);
    require(keeps_cache(slot, wanted) || first_embedding(slot, wanted) == wanted, "cannot go back to token ", wanted,
            ": this model's cache does not reach so far, and the embeddings or fed vectors before it cannot be "
            "computed again; "
            "truncate to ",
            first_embedding(slot, wanted), " or less");
    shorten(slot, wanted);
  }

  /// Embeddings and fed vectors are not kept, so if the cache is lost it stops short of the first.
  void shorten(int slot, int wanted) noexcept {
    slot_state& state = slots_[slot];
    const bool keeps = keeps_cache(slot, wanted);
    shorten_cache(slot, keeps ? lesser(state.cached, wanted) : 0);
    state.length = keeps ? wanted : first_embedding(slot, wanted);
  }

  /// Makes an empty sequence the same as another.
  void copy(int from, int to) {
    while (cached(to) < cached(from)) take_cell(to);
    backend_->copy_cache(from, to, divide_up(cached(from), page_positions));
    std::memcpy(&tokens_[start_of(to)], &tokens_[start_of(from)], length(from) * sizeof(token));
    std::memcpy(&positions_[start_of(to)], &positions_[start_of(from)], length(from) * sizeof(placement));
    slots_[to] = slots_[from];
  }

 private:
  struct slot_state {
    bool is_open = false;
    int length = 0;
    int cached = 0;        ///< The tokens before it have been through the model.
    int furthest = 0;      ///< The most that ever were. Their cells may have replaced earlier ones.
    bool is_long = false;  ///< Its cache was made with LongRoPE's long factors.
  };

  struct placement {
    position own;
    int next;  ///< For text that follows.
  };

  std::size_t start_of(int slot) const { return static_cast<std::size_t>(slot) * context_; }
  bool keeps_cache(int slot, int wanted) const {
    return slots_[slot].furthest - wanted <= backend_->report.model.rewind_limit;
  }

  int short_limit() const { return backend_->report.model.short_rope_limit; }

  void shorten_cache(int slot, int kept) noexcept {
    slot_state& state = slots_[slot];
    for (int page = divide_up(state.cached, page_positions); page > divide_up(kept, page_positions);)
      free_pages_[free_count_++] = page_tables_[slot * pages_each_ + --page];
    state.cached = kept;
    if (kept == 0) state.furthest = 0;
  }

  /// Embeddings could not be computed again, so a sequence with any takes at once the factors that it may come to need.
  void choose_rope_factors(int slot) {
    if (short_limit() >= context_) return;
    const bool is_long = length(slot) > short_limit() || first_embedding(slot, length(slot)) < length(slot);
    if (std::exchange(slots_[slot].is_long, is_long) != is_long) shorten_cache(slot, 0);
  }

  int first_embedding(int slot, int end) const {
    int index = 0;
    if (backend_->report.model.fed_size > 0) return 0;
    while (index < end && tokens_[start_of(slot) + index] != no_token) ++index;
    return index;
  }

  backend* backend_;
  int context_;
  int pages_each_;
  std::vector<slot_state> slots_;
  std::vector<token> tokens_;
  std::vector<placement> positions_;
  std::vector<int> page_tables_;
  std::vector<int> free_pages_;
  int free_count_;
};

}  // namespace detail
}  // namespace tgraph
