#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/base/error.hpp>
#include <tgraph/cache/page_tables.hpp>
#include <tgraph/cache/sequence_texts.hpp>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

enum class slot_use {
  free,
  open,
  ended,     ///< Kept after its request, until the room is needed. A request that continues it takes it over.
  boundary,  ///< Kept likewise, but only ever forked: a recurrent state or a window at a place that texts share.
};

/// What a cache depends on, beside its tokens.
struct cache_variant {
  bool is_long = false;  ///< LongRoPE's long factors.
  std::span<const float> adapter_scales{};

  bool operator==(const cache_variant& other) const {
    return is_long == other.is_long && std::ranges::equal(adapter_scales, other.adapter_scales);
  }
};

/// Every sequence's tokens and cache. It allocates only when constructed.
///
/// A sequence that goes back further than its windows and states allow, or that changes its rope factors, keeps its
/// tokens but loses its cache, and the next feed computes them again.
class sequence_table {
 public:
  explicit sequence_table(backend& back_end)
      : backend_(&back_end),
        info_(back_end.report.model),
        sizes_(info_),
        texts_(sizes_.slots, info_.context),
        pages_(back_end, sizes_),
        slots_(sizes_.slots),
        scales_(sizes_.slots * info_.adapter_scales.size()) {}

  const sequence_texts& texts() const { return texts_; }
  const page_tables& pages() const { return pages_; }
  int slots() const { return sizes_.slots; }
  slot_use use(int slot) const { return slots_[slot].use; }
  int length(int slot) const { return texts_.length(slot); }
  int cached(int slot) const { return slots_[slot].cached; }
  int uncached(int slot) const { return length(slot) - cached(slot); }
  bool is_long(int slot) const { return slots_[slot].is_long; }
  std::span<const token> tokens(int slot) const { return texts_.tokens(slot); }

  std::span<const float> adapter_scales(int slot) const {
    return std::span(scales_).subspan(slot * info_.adapter_scales.size(), info_.adapter_scales.size());
  }

  /// The model's own stand for none.
  std::span<const float> or_usual(std::span<const float> scales) const {
    return scales.empty() ? info_.adapter_scales : scales;
  }

  void check_scales(std::span<const float> scales) const {
    require(or_usual(scales).size() == info_.adapter_scales.size(), "there are scales for ", scales.size(),
            " adapters, but the model has ", info_.adapter_scales.size());
    for (const float scale : scales) require(__builtin_isfinite(scale), "an adapter's scale is ", scale);
  }

  /// Whether its cache was made as one of this variant would be.
  bool is_of(int slot, const cache_variant& variant) const {
    return cache_variant{is_long(slot), adapter_scales(slot)} ==
           cache_variant{variant.is_long, or_usual(variant.adapter_scales)};
  }

  /// Whether it can be cut to so many tokens without losing their cache.
  bool keeps_cache(int slot, int wanted) const { return wanted >= slots_[slot].earliest; }

  bool can_open() const { return open_ < info_.sequences; }

  /// By how many pages the pool falls short if each of some sequences, which have a `slot`, caches `count(each)` more
  /// tokens.
  int pages_lacking(const std::ranges::range auto& sequences, auto count) const {
    return pages_.lacking([&](std::invocable<int, int, int> auto write) {
      for (const auto& each : sequences)
        if (const int more = count(each); more > 0) write(each.slot, cached(each.slot), cached(each.slot) + more);
    });
  }

  int open(std::span<const float> scales = {}) {
    check_scales(scales);
    require(can_open(), "all ", info_.sequences, " sequences are in use; destroy one, or raise options::sequences");
    ++open_;
    const int slot = take_slot();
    try {
      set_scales(slot, or_usual(scales));
    } catch (...) {
      close(slot);
      throw;
    }
    return slot;
  }

  void close(int slot) noexcept {
    if (use(slot) != slot_use::open) reopen(slot);
    shorten(slot, 0);
    slots_[slot] = {};
    --open_;
  }

  /// Opens a sequence with the first tokens of another, whose pages it shares.
  int fork(int from, int tokens) {
    touch(from);
    return fill_from(from, open(), tokens);
  }

  /// Closes a sequence, but keeps what it has cached for later ones.
  void keep(int slot, slot_use as = slot_use::ended) noexcept {
    if (cached(slot) == 0) return close(slot);
    texts_.shorten(slot, cached(slot));
    slide_window(slot, cached(slot) - page_positions);
    pages_.set_pinned(slot, false);
    slots_[slot].use = as;
    touch(slot);
    --open_;
  }

  void keep_copy(int slot) {
    ++open_;
    keep(fill_from(slot, take_slot(), cached(slot)), slot_use::boundary);
  }

  void reopen(int slot) noexcept {
    pages_.set_pinned(slot, true);
    slots_[slot].use = slot_use::open;
    ++open_;
  }

  /// Puts a kept sequence last in line for eviction.
  void touch(int slot) noexcept { slots_[slot].last_use = ++clock_; }

  void evict_all() noexcept {
    for (int slot = oldest_kept(); slot != none; slot = oldest_kept()) close(slot);
  }

  void append(int slot, std::span<const token> ids, std::size_t count, std::span<const position> places = {}) {
    texts_.append(slot, ids, count, places);
    choose_rope_factors(slot);
  }

  void replace(int slot, int index, token id) { texts_.replace(slot, index, id); }

  step_row row(int slot, int index) const {
    const position place = texts_.position_of(slot, index);
    return {.token = tokens(slot)[index],
            .sequence = slot,
            .index = index,
            .positions = {place[0], place[1], place[2], place[3]},
            .is_long = is_long(slot)};
  }

  /// Gives a row of the next step its fed vector, if the model finds those in the text.
  void look_up(int slot, int index, int row) const {
    if (backend_->look_up) backend_->look_up(tokens(slot).first(index + 1), backend_->fed_row(row));
  }

  /// Counts so many more tokens as cached, and gives them cells that no other sequence reads.
  void take_cells(int slot, int count) {
    slot_state& state = slots_[slot];
    const int end = state.cached + count;
    slide_window(slot, end - (window_reach(info_.sliding_window, info_.batch) * page_positions - info_.sliding_window));
    if (info_.is_recurrent) state.earliest = greater(state.earliest, end - info_.snapshots + 1);
    for (int index = state.cached / page_positions; index < divide_up(end, page_positions); ++index)
      pages_.own(slot, index, [this] { evict(); });
    state.cached = end;
  }

  /// For a cache that is about to be restored, with nothing to go back to if it is `partial`.
  void take_restored_cells(int slot, int count, bool is_partial, bool is_long) {
    slots_[slot].is_long = is_long;
    slide_window(slot, count);
    take_cells(slot, count);
    if (is_partial) slots_[slot].earliest = count;
  }

  void truncate(int slot, int wanted) {
    require(wanted >= 0 && wanted <= length(slot), "cannot truncate a sequence of ", length(slot), " tokens to ",
            wanted);
    require(keeps_cache(slot, wanted) || first_embedding(slot, wanted) == wanted, "cannot go back to token ", wanted,
            ": this model's cache does not reach so far, and the embeddings or fed vectors before it cannot be "
            "computed again; truncate to ",
            first_embedding(slot, wanted), " or less");
    shorten(slot, wanted);
  }

  /// Embeddings and fed vectors are not kept, so if the cache is lost it stops short of the first.
  void shorten(int slot, int wanted) noexcept {
    const bool keeps = keeps_cache(slot, wanted) && keeps_cache(slot, cached(slot));
    shorten_cache(slot, keeps ? lesser(cached(slot), wanted) : 0);
    texts_.shorten(slot, keeps ? wanted : first_embedding(slot, wanted));
  }

  int first_embedding(int slot, int end) const {
    int index = 0;
    while (info_.fed_size == 0 && index < end && tokens(slot)[index] != no_token) ++index;
    return index;
  }

 private:
  struct slot_state {
    slot_use use = slot_use::free;
    int cached = 0;        ///< The tokens before it have been through the model.
    int earliest = 0;      ///< The fewest that its windows and states can still go back to.
    bool is_long = false;  ///< Its cache was made with LongRoPE's long factors.
    std::uint64_t last_use = 0;
  };

  int oldest_kept() const {
    int oldest = none;
    for (int slot = 0; slot < slots(); ++slot)
      if (use(slot) > slot_use::open && (oldest == none || slots_[slot].last_use < slots_[oldest].last_use))
        oldest = slot;
    return oldest;
  }

  void evict() {
    const int oldest = oldest_kept();
    require(oldest != none, error_kind::context_full, "all ", info_.cache_tokens,
            " tokens of the KV cache are in use; destroy a sequence, or raise options::cache_tokens");
    close(oldest);
  }

  /// There are more slots than can be open.
  int take_slot() noexcept {
    int slot = 0;
    while (slot < slots() && use(slot) != slot_use::free) ++slot;
    if (slot == slots()) close(slot = oldest_kept());
    slots_[slot].use = slot_use::open;
    return slot;
  }

  void set_scales(int slot, std::span<const float> scales) {
    for (std::size_t i = 0; i < scales.size(); ++i) scales_[slot * scales.size() + i] = scales[i];
    pages_.set_scales(slot, scales);
  }

  int fill_from(int from, int to, int tokens) try {
    const slot_state& source = slots_[from];
    slots_[to] = {slot_use::open, lesser(source.cached, tokens), source.earliest, source.is_long};
    texts_.copy(from, to, tokens);
    set_scales(to, adapter_scales(from));
    pages_.share(from, to, divide_up(cached(to), page_positions));
    if (info_.is_recurrent && cached(to) > 0) backend_->copy_block(block_kind::state, from, to);
    return to;
  } catch (...) {
    close(to);
    throw;
  }

  /// Gives up the window pages that no token from `index` on sees.
  void slide_window(int slot, int index) noexcept {
    const int first = (index + 1 - info_.sliding_window) / page_positions;
    if (info_.sliding_window == 0 || first <= 0) return;
    pages_.slide(slot, first);
    slots_[slot].earliest = greater(slots_[slot].earliest, first * page_positions + info_.sliding_window - 1);
  }

  void shorten_cache(int slot, int kept) noexcept {
    pages_.shorten(slot, divide_up(kept, page_positions));
    slots_[slot].cached = kept;
    if (kept == 0) slots_[slot].earliest = 0;
  }

  /// Embeddings could not be computed again, so a sequence with any takes at once the factors that it may come to need.
  void choose_rope_factors(int slot) {
    const int limit = info_.short_rope_limit;
    if (limit >= info_.context) return;
    const bool is_long = length(slot) > limit || first_embedding(slot, length(slot)) < length(slot);
    if (std::exchange(slots_[slot].is_long, is_long) != is_long) shorten_cache(slot, 0);
  }

  backend* backend_;
  const model_info& info_;
  cache_sizes sizes_;
  sequence_texts texts_;
  page_tables pages_;
  std::vector<slot_state> slots_;
  std::vector<float> scales_;
  int open_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace tgraph::detail
